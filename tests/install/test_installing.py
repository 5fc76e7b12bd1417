"""However Verbena is obtained, it works where it is put, and disturbs nothing else."""

import os
import pathlib
import re
import shlex
import shutil
import subprocess

import pytest

from scripts.client_server import run_alone, run_pair
from tests.cli.links import broken_links

HERE = pathlib.Path(__file__).parent
SOURCE = HERE.parents[1]
QUICK_BUILD = ["-G", "Ninja", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_UNITY_BUILD=ON"]


def run(*command, timeout=3000):
    return run_alone(list(map(str, command)), timeout).stdout


def installation_at(verbena, root):
    run("chmod", "-R", "a+rX", root)
    return type(verbena)(root)


def assert_works(installed, demo=True):
    launcher = installed.launcher()
    maps = run(*launcher, "cat", "/proc/self/maps")
    for library in ("ibverbs", "rdmacm"):
        assert f"{installed.libraries}/lib{library}.so.1" in maps
    client = run_pair(["ib_send_lat", "-n", "20"], launchers=[launcher, launcher])[1]
    assert "verbena0" in client.stdout
    assert "arrived intact" in installed.call("demo" if demo else "doctor").stdout


def assert_stands_alone(root, build_dir):
    """No file can lead back to the trees that it came from, and none shadows the system's."""
    for file in root.rglob("*"):
        name = file.relative_to(root)
        if file.is_symlink():
            assert root in file.resolve(strict=True).parents
        elif file.is_file() and file.read_bytes().startswith(b"\x7fELF"):
            assert set(re.findall(r"R(?:UN)?PATH +(.*)", run("objdump", "-p", file))) <= {"$ORIGIN"}
        elif file.suffix in (".cmake", ".pc"):
            assert str(build_dir) not in file.read_text() and str(SOURCE) not in file.read_text()
        assert ".so" not in file.name or name.parent == pathlib.Path("lib/verbena")


@pytest.fixture(scope="module")
def installed(verbena, build_dir):
    """Installed in one place, and then moved to another."""
    run("cmake", "--install", build_dir, "--prefix", verbena.root / "first")
    return installation_at(verbena, (verbena.root / "first").rename(verbena.root / "moved here"))


@pytest.fixture(scope="module")
def packages(verbena, build_dir):
    run("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", verbena.root / "packages")
    return verbena.root / "packages"


def help_words(verbena):
    """Each subcommand, with its flags."""
    names = re.findall(r"^  ([a-z]+)  ", verbena.call("--help").stdout, re.MULTILINE)
    assert "run" in names
    return {name: re.findall(r"^  (--[a-z-]+)", verbena.call(name, "--help").stdout, re.MULTILINE)
            for name in names}


def test_a_moved_installation_works(installed, build_dir):
    assert_stands_alone(installed.root, build_dir)
    assert_works(installed, demo=False)


def build_consumer(build, *definitions):
    run("cmake", "-S", HERE / "consumer", "-B", build, *QUICK_BUILD, *definitions)
    run("cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0)))
    tests = run("ctest", "--test-dir", build, "--verbose")
    assert "Hello, Verbena" in tests and "0 tests failed out of 1\n" in tests


def test_find_package(installed, tmp_path):
    build_consumer(tmp_path, "-DWAY=package", f"-DCMAKE_PREFIX_PATH={installed.root}")


def test_pkg_config_gives_a_program_that_needs_no_launcher(installed, tmp_path):
    flags = run("env", f"PKG_CONFIG_PATH={installed.root}/share/pkgconfig", "pkg-config",
                "--cflags", "--libs", "verbena")
    run("cc", SOURCE / "examples/local_copy.c", "-o", tmp_path / "copy", *shlex.split(flags))
    assert "Hello, Verbena" in run(tmp_path / "copy")


def test_the_man_pages_are_well_formed_and_name_every_subcommand_and_flag(installed):
    shown = {}
    for page in installed.root.glob("share/man/man*/*"):
        output = run_alone(["env", "-C", str(page.parents[1]),  # Where one page finds another.
                            "groff", "-man", "-ww", "-Tascii", "-P-cbou", str(page)])
        assert output.stderr == ""
        shown[page.name] = output.stdout
    assert "verbenadv_last_error.3" in shown
    for name, flags in help_words(installed).items():
        assert f"verbena {name} " in shown["verbena.1"]
        assert [flag for flag in flags if not re.search(rf"\n +{flag}\s", shown["verbena.1"])] == []


def test_the_installed_manuals_links_lead_somewhere(installed):
    manual = installed.root / "share" / "doc" / "verbena"
    for page in [manual / "README.md", *manual.glob("docs/*.md")]:
        assert broken_links(page) == [], page.name


def complete_in_bash(installed, line):
    script = '''source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _verbena "$1" "${@: -1}"; printf "%s\\n" "${COMPREPLY[@]}"'''
    return run("bash", "-c", script, installed.root / "share/bash-completion/completions/verbena",
               installed.executable, *line.replace("=", " = ").split(" ")).split()


def complete_in_zsh(installed, line):
    """zsh completes only at a terminal. This one prints the matches, and then exits."""
    script = r'''
        zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell "fpath=(${(q)1} \$fpath); path=(${(q)2} \$path)"
        zpty -w shell 'autoload compinit; compinit -uD; zstyle "*" verbose no'
        zpty -w shell 'compadd() { local -a m; builtin compadd -O m "$@"; print -l "" @@$^m ""; }'
        zpty -w shell 'once() { zle complete-word; exit }; zle -N once; bindkey "^I" once'
        zpty -w -n shell "verbena $3"$'\t'
        zpty -r shell'''
    output = run("zsh", "-fc", script, "zsh", installed.root / "share/zsh/site-functions",
                 installed.executable.parent, line, timeout=120)
    return re.findall(r"^@@([\w-]+)", output, re.MULTILINE)


@pytest.mark.parametrize("complete", [complete_in_bash,
                                      pytest.param(complete_in_zsh, marks=pytest.mark.full)])
def test_completion(installed, complete):
    words = help_words(installed)
    assert set(complete(installed, "")) >= set(words)
    for name in ("run", "env"):
        assert set(complete(installed, f"{name} --")) == {"--help", *words[name]}
    for line in ("run --quiet --link-layer ", "demo --count 2 --link-layer="):
        assert set(complete(installed, line)) - {"--link-layer"} == {"ethernet", "infiniband"}
    for line in ("run --count 2 -- ib_send_l", "run --quiet ib_send_l"):
        assert set(complete(installed, line)) == {"ib_send_lat"}


@pytest.mark.full
def test_the_deb(verbena, packages, build_dir):
    [deb] = packages.glob("verbena_*.deb")
    assert "libibverbs" not in run("dpkg-deb", "--field", deb, "Depends")
    run("dpkg-deb", "--extract", deb, verbena.root / "deb")
    assert_stands_alone(verbena.root / "deb/usr", build_dir)
    assert_works(installation_at(verbena, verbena.root / "deb/usr"))


@pytest.mark.full
def test_the_tarball(verbena, packages, build_dir):
    [tarball] = packages.glob("verbena-*.tar.gz")
    root = verbena.root / "from the tarball"
    root.mkdir()
    run("tar", "-xf", tarball, "-C", root, "--strip-components=1")
    assert_stands_alone(root, build_dir)
    assert_works(installation_at(verbena, root))


@pytest.mark.full
def test_a_fresh_clone_once_it_is_gone(verbena):
    clone, root = verbena.root / "a clone", verbena.root / "from the clone"
    run("git", "clone", "--quiet", SOURCE, clone)
    run("cmake", "-S", clone, "-B", clone / "build", *QUICK_BUILD, "-DVERBENA_BUILD_TESTS=OFF")
    run("cmake", "--build", clone / "build", "--target", "verbena", "--parallel",
        len(os.sched_getaffinity(0)))
    run("cmake", "--install", clone / "build", "--prefix", root)
    shutil.rmtree(clone)
    assert_works(installation_at(verbena, root))


@pytest.mark.full
def test_fetch_content_and_add_subdirectory(tmp_path):
    """The second uses the source that the first fetched, which saves compiling it again."""
    build = tmp_path / "build"
    head = subprocess.check_output(["git", "-C", SOURCE, "rev-parse", "HEAD"], text=True).strip()
    build_consumer(build, "-DWAY=fetch", f"-DURL={SOURCE.as_uri()}", f"-DTAG={head}")
    build_consumer(build, "-DWAY=subdirectory", f"-DSOURCE={build}/_deps/verbena-src")
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    assert [file.name for file in (tmp_path / "prefix").rglob("*")] == ["bin", "local_copy"]
