"""One folder an op: the public function and its registration, beside a plain reference."""
