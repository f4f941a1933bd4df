// The part of wasm.py that runs in Node. A timed call copies the input in and the outputs out.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const job = JSON.parse(process.argv[2]);
const image = new Float32Array(new Uint8Array(readFileSync("input.bin")).buffer);

async function openNetc() {
  const imports = { wasi_snapshot_preview1: new Proxy({}, { get: () => () => 0 }) };
  const { instance } = await WebAssembly.instantiate(readFileSync("model.wasm"), imports);
  const { memory, malloc, model_open_memory, model_run, _initialize } = instance.exports;
  const view = (Type, address, length) => new Type(memory.buffer, address, length);
  const copy = (array) => {
    const address = malloc(array.byteLength);
    view(array.constructor, address, array.length).set(array);
    return address;
  };
  _initialize();
  const weights = new Uint8Array(readFileSync("model.weights"));
  const opened = malloc(4);
  if (model_open_memory(opened, copy(weights), weights.length, 1)) throw Error("cannot open");
  const [net] = view(Uint32Array, opened, 1);
  const pixels = copy(image);
  const shape = copy(BigInt64Array.from(job.shape, BigInt));
  const input = copy(Uint32Array.of(pixels, job.shape.length, shape));
  const outputs = malloc(12 * job.outputs.length);
  return () => {
    view(Float32Array, pixels, image.length).set(image);
    if (model_run(net, input, outputs)) throw Error("cannot run");
    return job.outputs.map((_, i) => {
      const [data, rank, shape] = view(Uint32Array, outputs + 12 * i, 3);
      const count = view(BigInt64Array, shape, rank).reduce((a, b) => a * b, 1n);
      return view(Float32Array, data, Number(count)).slice();
    });
  };
}

async function openOnnxruntime() {
  const ort = createRequire(job.modules)("onnxruntime-web");
  ort.env.wasm.numThreads = 1;
  const options = { executionProviders: ["wasm"] };
  const session = await ort.InferenceSession.create(readFileSync("model.onnx"), options);
  const feed = { [job.input]: new ort.Tensor(image, job.shape) };
  return async () => {
    const outputs = await session.run(feed);
    return job.outputs.map((name) => outputs[name].data);
  };
}

const runs = { netc: await openNetc(), "onnxruntime-web": await openOnnxruntime() };
const results = {};
for (const [name, run] of Object.entries(runs))
  results[name] = { outputs: (await run()).map((y) => [...y]), milliseconds: Infinity };
for (let round = 0; round < job.rounds; round++)
  for (const [name, run] of Object.entries(runs))
    for (const end = performance.now() + 200; performance.now() < end; ) {
      const start = process.cpuUsage();
      await run();
      const { user, system } = process.cpuUsage(start);
      results[name].milliseconds = Math.min(results[name].milliseconds, (user + system) / 1000);
    }
console.log(JSON.stringify(results));
