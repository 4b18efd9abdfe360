"""Object files linked by gcc, and .wasm files in Node, give what `predict` and `stream` give."""

import json
import subprocess

import numpy as np
import pytest
from formats.zoo import ZOO, assert_close, inputs_for, predictions

import glassnet as gn
from glassnet.formats import wasm

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
TARGETS = {
    "host": ({}, ["gcc"], []),
    "aarch64": ({"triple": "aarch64-linux-gnu"}, ["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
}

# It reads the input, and writes the output. The workspace starts as rubbish, 4 bytes off any wider alignment.
PROGRAM = """
#include <stdio.h>
#include <string.h>
#include "net.h"
static int32_t memory[NET_WORKSPACE_BYTES / 4 + 3], *workspace = memory + 1;
#define READ(type, name, size) static type name[size]; if (!fread(name, sizeof name, 1, stdin)) return 1
#define WRITE(name) fwrite(name, sizeof name, 1, stdout)
int main(void) {
    memset(memory, 255, sizeof memory);
    %s
    return memory[0] != -1 || memory[(NET_WORKSPACE_BYTES + 3) / 4 + 1] != -1;
}
"""


def output_of(command, folder, given=b""):
    done = subprocess.run(command, cwd=folder, input=given, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def run_c(model, folder, statements, arrays=(), target="host", **options):
    for_target, compiler, emulator = TARGETS[target]
    model.save(folder / "net.o", **for_target, **options)
    (folder / "main.c").write_text(PROGRAM % statements)
    output_of([*compiler, *STRICT, "main.c", "net.o", "-o", "main"], folder)
    return output_of([*emulator, "./main"], folder, b"".join(x.tobytes() for x in arrays))


def run_js(model, folder, expression, **options):
    model.save(folder / "net.wasm", **options)
    (folder / "main.mjs").write_text(f"""
        import {{ readFileSync }} from "node:fs";
        import {{ load }} from "./net.mjs";
        const net = await load(readFileSync("net.wasm"));
        const failure = (f) => {{ try {{ f(); }} catch (error) {{ return error.message; }} }};
        console.log(JSON.stringify({expression}, (_, value) => (ArrayBuffer.isView(value) ? [...value] : value)));
    """)
    return json.loads(output_of(["node", "main.mjs"], folder))


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["images", "elementwise"])
def test_an_object_file_predicts(name, target, tmp_path):
    model = ZOO[name]().use("numpy")
    xs = inputs_for(model, rows=1)
    statements = """
        READ(float, x, NET_INPUT_SIZE); float y[NET_OUTPUT_SIZE];
        net_predict(x, y, workspace); WRITE(y);"""
    assert_close([np.frombuffer(run_c(model, tmp_path, statements, xs, target), "f")], [flat(predictions(model, xs))])


@pytest.mark.parametrize("target", TARGETS)
def test_a_recurrent_object_file_steps_resets_and_predicts(target, tmp_path):
    model = ZOO["text"]().use("numpy")
    (x,) = inputs_for(model, rows=1, time=9)
    statements = """
        READ(int32_t, x, NET_INPUT_SIZE(9)); float all[NET_OUTPUT_SIZE(9)], one[NET_STEP_OUTPUT_SIZE];
        for (int pass = 0; pass < 2; pass++) {
            net_reset(workspace);
            for (int t = 0; t < 9; t++) {
                net_step(x + t * NET_STEP_INPUT_SIZE, one, workspace); WRITE(one);
                net_predict(x, all, workspace, 9);
            }
        }
        WRITE(all);"""
    result = np.frombuffer(run_c(model, tmp_path, statements, [x], target, time=16), "f")
    assert_close([result], [flat([model.predict(x)] * 3)])


def test_sizes_follow_the_time_and_a_time_out_of_range_is_refused(tmp_path):
    model = ZOO["signals"]().use("numpy")
    xs = inputs_for(model, rows=1, time=11)
    statements = """
        READ(float, x, NET_INPUT_SIZE(11)); float a[NET_OUTPUT1_SIZE], b[NET_OUTPUT2_SIZE(5 + 6)];
        if (NET_MIN_TIME != 5 || NET_MAX_TIME != 1024) return 2;
        if (net_predict(x, a, b, workspace, 11)) return 3;
        if (net_predict(x, a, b, workspace, 4) != -1 || net_predict(x, a, b, workspace, 1025) != -1) return 4;
        WRITE(a); WRITE(b);"""
    assert_close([np.frombuffer(run_c(model, tmp_path, statements, xs), "f")], [flat(predictions(model, xs))])


def test_an_object_needs_no_library_and_its_header_keeps_text_as_text(tmp_path):
    model = ZOO["images"]()
    statements = 'const char *names[] = NET_CLASSES; (void)workspace; printf("%s|%s|%s", names[0], names[1], names[2]);'
    assert run_c(model, tmp_path, statements).decode() == "|".join(model.metadata["classes"])
    output_of(["gcc", "-shared", "-nostdlib", "-Wl,--no-undefined,-z,text", "net.o", "-o", "net.so"], tmp_path)


def test_the_logarithm_of_a_denormal_is_right_where_none_is_flushed(tmp_path):
    x, values = gn.Input(4), np.array([1e-45, 3e-41, 1.1e-38, 1.2e-38], "f")
    statements = "READ(float, x, 4); float y[4]; net_predict(x, y, workspace); WRITE(y);"
    result = np.frombuffer(run_c(gn.Model(x, gn.log(x)), tmp_path, statements, [values]), "f")
    np.testing.assert_allclose(result, np.log(values.astype(float)), 1e-6)


def test_a_file_name_becomes_a_c_name(tmp_path):
    ZOO["elementwise"]().save(tmp_path / "2 größe-x.o")
    assert "void model_2_gr__e_x_predict(" in (tmp_path / "2 größe-x.h").read_text()
    assert b"T model_2_gr__e_x_predict" in output_of(["nm", "2 größe-x.o"], tmp_path)


def test_noise_follows_a_seed(tmp_path):
    x = gn.Input(500)
    statements = """
        READ(float, x, 500); float y[500];
        for (int32_t i = 0; i < 3; i++) { int32_t seed = i % 2; net_predict(x, &seed, y, workspace); WRITE(y); }"""
    result = run_c(gn.Model(x, gn.sample_normal(x)), tmp_path, statements, [np.ones(500, "f")])
    first, other, again = np.frombuffer(result, "f").reshape(3, 500)
    assert first.tolist() == again.tolist() != other.tolist()
    assert first.std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("options", [{"triple": "pdp11-unknown-none"}, {"cpu": "pentium-9000"}, {"time": 0}])
def test_a_bad_target_is_refused_and_nothing_is_written(options, tmp_path):
    with pytest.raises(gn.GlassnetError, match=str(*options.values())):
        ZOO["elementwise"]().save(tmp_path / "net.o", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["images", "elementwise", "rearranging", "signals", "both_ways"])
def test_wasm_predicts(name, tmp_path):
    model = ZOO[name]().use("numpy")
    xs = inputs_for(model, rows=1)
    result = run_js(model, tmp_path, f"net.predict(...{[x.ravel().tolist() for x in xs]})")
    assert_close([result] if model.single_output else result, [y.ravel() for y in predictions(model, xs)])


def test_wasm_steps_and_checks_its_input(tmp_path):
    model = ZOO["text"]().use("numpy")
    tokens = [1, 4, 0, 2]
    steps = f"{tokens}.map((token) => net.step([token]))"
    mistakes = "[() => net.predict(Array(9).fill(0)), () => net.step([1, 2]), () => net.step()].map(failure)"
    first, _, again, errors, metadata = run_js(
        model, tmp_path, f"[{steps}, net.reset(), {steps}, {mistakes}, net.metadata]", time=8
    )
    assert_close([first, again], [model.predict(np.array([tokens]))[0]] * 2)
    assert errors == [
        "expected a sequence of 1 to 8 steps, got 9",
        "expected 1 numbers for input1, got 2",
        "expected 1 arrays, one for each input, got 0",
    ]
    assert metadata == model.metadata


def test_wasm_can_give_inner_values(tmp_path):
    x = gn.Input(3)
    hidden = gn.relu(gn.Dense(4)(x))
    model = gn.Model(x, gn.Dense(2)(hidden), backend="numpy")
    (tmp_path / "inner.wasm").write_bytes(wasm.module(model, [hidden]))
    result = run_js(model, tmp_path, '(await load(readFileSync("inner.wasm"))).predict([1, -2, 3])')
    assert_close(result, list(gn.Model(x, hidden, backend="numpy").predict([[1, -2, 3]])))
