# Builds digit.wasm. Then `python -m http.server` serves the page.

WASM_CC ?= python -m ziglang cc -target wasm32-wasi

digit.wasm: digit.c lenet.c
	$(WASM_CC) -O2 -msimd128 -mexec-model=reactor -s $^ -o $@

lenet.c: ../lenet/lenet.prototxt ../lenet/lenet.caffemodel
	netc $< -O2 --target=c --embed-weights -o $@
