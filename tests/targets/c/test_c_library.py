"""The library is ordinary C, and behaves in a process that forks, takes signals or is confined."""

import os
import re
import sys

import pytest
from support import conv, data
from targets.c.programs import NATIVE, SANITIZE, STRICT, only, run

import netc
from netc.targets.c.amalgamation import LIBRARY

FILES = sorted(LIBRARY.rglob("*.[ch]"))
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.mark.parametrize("compiler", ["gcc", "clang -DNDEBUG"])
def test_each_file_compiles_alone_without_warnings(compiler):
    run(*compiler.split(), "-std=c11", *STRICT, *only(NATIVE), "-fsyntax-only", *FILES)


def test_the_sources_link_as_separate_objects(tmp_path):
    sources = (file for file in FILES if file.suffix == ".c")
    flags = *only("portable"), "-shared", "-fPIC", "-Wl,--no-undefined"
    run("cc", *flags, *sources, "-o", tmp_path / "library.so", "-lm", "-pthread")


def test_no_private_name_ends_as_a_public_one(lenet, tmp_path):
    """Otherwise a model with the right stem would collide with it."""
    _, header, _ = netc.compile(lenet, target="c").save(tmp_path / "m.c")
    endings = tuple({*re.findall(r"\bm(_\w+)", header.read_text())})
    code = re.sub(r"(?s)/\*.*?\*/", "", "".join(file.read_text() for file in FILES))
    names = re.findall(r"(?m)^(?:\w[^(=\n]*[ *]|#define )(\w+)(?:\(| =|;| SIMD)", code)
    assert "_open" in endings and "run_layer" in names
    assert [name for name in names if name.endswith(endings)] == []


@pytest.fixture
def program(model, tmp_path):
    """Runs statements as the `main` of a program that includes a net worth four threads."""
    path = model(data(1, 3, 96, 96), conv("y", "data", 32))
    netc.compile(path, target="c", opt=2, engines=["direct"]).save(tmp_path / "m.c")

    def main(body, *prefix, flags=()):
        (tmp_path / "main.c").write_text(
            f"""#include "m.c"
            #include <glob.h>
            #include <sys/wait.h>
            m_net *net;
            float pixels[3 * 96 * 96] = {{1, 2, 3}};
            size_t threads(void) {{
                glob_t tasks;
                glob("/proc/self/task/*", 0, 0, &tasks);
                globfree(&tasks);
                return tasks.gl_pathc;
            }}
            float answer(void) {{
                m_tensor x = {{pixels, 4, (int64_t[]){{1, 3, 96, 96}}}}, y;
                assert(m_run(net, &x, &y) == m_ok);
                return y.data[0];
            }}
            int main(void) {{ alarm(60); {body} }}"""
        )
        run("cc", *only(NATIVE), *flags, "main.c", "-lm", "-pthread", cwd=tmp_path)
        run(*prefix, tmp_path / "a.out", cwd=tmp_path)

    return main


@on_linux
def test_a_forked_child_closes_its_net_or_gets_its_threads_back(program):
    program(
        """assert(m_open(&net, "m.weights", 4) == m_ok);
        float expected = answer();
        for (int i = 0, status; i < 6; i++) {
            if (i > 3) usleep(200000); /* until the workers sleep */
            if (!fork()) {
                alarm(20);
                if (i % 2) assert(answer() == expected && threads() == 4);
                m_close(net);
                _exit(0);
            }
            assert(wait(&status) > 0 && status == 0 && answer() == expected);
        }
        m_close(net);""",
        flags=SANITIZE,
    )


@on_linux
def test_workers_take_no_signal(program):
    program(
        """sigset_t set, after;
        int taken;
        assert(m_open(&net, "m.weights", 4) == m_ok);
        pthread_sigmask(SIG_BLOCK, NULL, &after);
        assert(!sigismember(&after, SIGTERM));
        sigemptyset(&set);
        sigaddset(&set, SIGTERM);
        pthread_sigmask(SIG_BLOCK, &set, NULL);
        kill(getpid(), SIGTERM);
        usleep(100000);
        assert(sigwait(&set, &taken) == 0 && taken == SIGTERM);"""
    )


@on_linux
def test_the_default_threads_follow_the_affinity_mask_and_the_quota(program, tmp_path):
    files = {
        "nested": "0::/pod/box\n",
        "free": "0::/free\n",
        "old": "3:cpuset:/pod\n2:cpu,cpuacct:/not/mounted\n",
        "v2/pod/cpu.max": "250000 100000\n",
        "v2/pod/box/cpu.max": "max 100000\n",
        "v1/cpu.cfs_quota_us": "50000\n",
        "v1/cpu.cfs_period_us": "100000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    counts = {"nested": 3, "free": 8, "old": 1, "missing": 8}
    checks = (f'assert(within_quota(8, "{x}", "v2", "v1") == {n});' for x, n in counts.items())
    body = 'assert(m_open(&net, "m.weights", 0) == m_ok && threads() == 1);' + "".join(checks)
    program(body, "taskset", "-c", min(os.sched_getaffinity(0)))


@pytest.mark.skipif(NATIVE != "avx2", reason="it emulates an older x86")
def test_a_processor_that_no_built_kernel_suits_has_its_own_status(program):
    body = 'assert(m_open(&net, "m.weights", 1) == m_bad_processor && !net);'
    program(body, "qemu-x86_64", "-cpu", "Nehalem")


def test_a_cpp_compiler_is_told_that_it_is_c(lenet, tmp_path):
    netc.compile(lenet, target="c").save(tmp_path / "m.c")
    with pytest.raises(AssertionError, match=r"this is C, not C\+\+"):
        run("c++", "-E", tmp_path / "m.c")
