import runpy
from pathlib import Path

import pytest

from tests.real_easyfsl import import_easyfsl

EXPECTED = {
    "band_connectivity": "alpha 1.00 beta 0.1",
    "diagnose_recordings": "None\nwith one example of each fault: air_spring_1\nat 15 s: normal",
    "export_to_onnx": "features (3, 3364)",
    "few_shot_classifiers": "as in easyfsl: 1.0\nas in learn2learn: 1.0",
    "ops_in_training": "step 30: loss 0.",
    "port_from_easyfsl": "railkern: accuracy 79.9%",
    "train_on_arrays": "verdict: 1500\ncross-validated: 100%",
    "perturb_in_a_data_loader": "[32, 8, 243]",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("examples/*.py")), ids=lambda path: path.stem
)
def test_example(path, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if path.stem == "export_to_onnx":
        pytest.importorskip("onnxruntime", reason="it has no build for Python 3.15 yet")
    if path.stem == "port_from_easyfsl":
        import_easyfsl()
    runpy.run_path(path, run_name="__main__")
    assert EXPECTED[path.stem] in capsys.readouterr().out
