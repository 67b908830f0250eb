"""Name faults from one example each, then watch a live signal. The data is simulated."""

from railkern.data.simulator import simulate
from railkern.diagnosis import Diagnoser, Stream

# Paths, arrays and tensors work here too, and so does a folder of class folders.
diagnoser = Diagnoser.from_examples({"normal": simulate("normal")})
query = simulate("air_spring_1", run=1)
print("with healthy examples alone:", diagnoser.diagnose(query).label)
for fault in ("air_spring_1", "air_spring_2"):
    diagnoser.add(fault, simulate(fault))
print("with one example of each fault:", diagnoser.diagnose(query).label)

stream = Stream(diagnoser)
for fault in ("normal", "air_spring_1"):
    chunks = simulate(fault, seconds=15, run=2).x.split(100, dim=-1)
    spans = [span for chunk in chunks for span in stream.feed(chunk)]
    print(f"at {spans[-1].end:.0f} s: {spans[-1].label}")
