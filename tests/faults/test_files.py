"""Single files, and sets of them, on a full disk and under a kill."""

import errno
import os
import shutil
import stat
import threading
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import mcmcdag as md
from mcmcdag.formats.files import replacing, replacing_together, reserved

SAVED = Path(__file__).parents[1] / "saved"


def test_a_full_disk_keeps_the_old_file(cache, post, table, file_size_limit, contents):
    network = md.fit(post.best, table)
    savers = {"p.nc": post.save, "c.nc": cache.save, "n.nc": network.save, "c.jkl": cache.save}
    for name, save in savers.items():
        save(name)
        size = Path(name).stat().st_size
        Path(name).write_text("old")
        for room in (0, size // 2, size - 1):
            before = contents()
            with file_size_limit(room), pytest.raises(md.InputError, match=f"Cannot write {name}"):
                save(name)
            assert contents() == before


@pytest.mark.parametrize("mode", [0o400, 0o600, 0o664])
def test_saving_keeps_the_mode_and_the_link(cache, mode):
    Path("real.nc").touch()
    Path("real.nc").chmod(mode)
    Path("link.nc").symlink_to("real.nc")
    with replacing("link.nc") as scratch:
        assert not scratch.stat().st_mode & 0o077
    cache.save("link.nc")
    assert Path("link.nc").is_symlink()
    assert stat.S_IMODE(Path("real.nc").stat().st_mode) == mode
    assert md.load("real.nc").nodes == cache.nodes


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    writer = threading.Thread(target=_write, args=("pipe", "text"))
    writer.start()
    assert Path("pipe").read_text() == "text"
    writer.join()
    assert Path("pipe").is_fifo()


def _write(path, text):
    with replacing(path) as scratch:
        scratch.write_text(text)


def test_the_next_save_clears_up_after_a_kill_but_not_after_the_living(child, contents):
    Path("a.txt").write_text("old")
    saver = child("""
        from mcmcdag.formats.files import replacing
        with replacing("a.txt") as scratch:
            scratch.write_text("half")
            print("writing", flush=True)
            input()
    """)
    assert saver.stdout.readline() == "writing\n"
    _write("b.txt", "other")
    assert b"half" in contents().values()
    saver.kill()
    saver.wait()
    _write("b.txt", "other")
    assert contents() == {"a.txt": b"old", "b.txt": b"other"}


def test_a_folder_that_cannot_lock_is_still_written(monkeypatch, contents):
    def unsupported(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("filelock.lock_descriptor", unsupported)
    with reserved("a.txt"):
        _write("a.txt", "new")
    assert contents() == {"a.txt": b"new"}


OLD = {"a": b"old", "b": b"old", "gone": b"old", "mine": b"mine"}
NEW = {"a": b"new", "b": b"new", "c": b"new", "mine": b"mine"}
# Three old files leave, the new ones are marked ready, and three come in.
RENAMES = 7


def fill(folder, files):
    Path(folder).mkdir()
    for name, content in files.items():
        Path(folder, name).write_bytes(content)


def test_a_kill_at_any_rename_never_mixes_and_is_mended(child, contents):
    for step in range(RENAMES + 1):
        fill(str(step), OLD)
    killer = child(f"""
        import os, signal
        from pathlib import Path
        from mcmcdag.formats.files import replacing_together
        for step in range({RENAMES + 1}):
            if os.fork():
                assert os.wait()[1] == signal.SIGKILL
                continue
            rename, left = os.replace, iter(range(step, -1, -1))
            def rename_or_die(*paths):
                if not step:
                    os.kill(os.getpid(), signal.SIGKILL)
                rename(*paths)
                if next(left) == 1:
                    os.kill(os.getpid(), signal.SIGKILL)
            os.replace = rename_or_die
            with replacing_together(Path(str(step)), "set", "it") as files:
                for name in "abc":
                    files.path(name).write_text("new")
                files.commit(["a", "b", "c", "gone"])
    """)
    assert killer.wait() == 0, killer.stderr.read()
    for step in range(RENAMES + 1):
        seen = {text for name, text in contents(str(step)).items() if not name.startswith(".")}
        assert not {b"old", b"new"} <= seen
        _write(f"{step}/mine", "mine")
        assert contents(str(step)) == (OLD if step < 4 else NEW)


@pytest.mark.parametrize("failing", range(RENAMES))
def test_a_file_that_will_not_move_leaves_the_old_set(monkeypatch, contents, failing):
    fill("out", OLD)
    rename, calls = os.replace, iter(range(100))

    def rename_unless_open(*paths):
        if next(calls) == failing:
            raise PermissionError(errno.EACCES, "It is open in another program")
        rename(*paths)

    monkeypatch.setattr(os, "replace", rename_unless_open)
    with (
        pytest.raises(md.InputError, match="another program"),
        replacing_together(Path("out"), "set", "it") as files,
    ):
        for name in "abc":
            files.path(name).write_text("new")
        files.commit(["a", "b", "c", "gone"])
    assert contents("out") == OLD


def test_a_flipped_bit_anywhere_is_refused(cache, post):
    generator = np.random.default_rng(0)
    for saved in (cache, post):
        saved.save("good.nc")
        good = Path("good.nc").read_bytes()
        ends = [*range(16), *range(len(good) - 90, len(good), 5), good.index(b"lung")]
        for position in [*ends, *generator.integers(len(good), size=100)]:
            bad = bytearray(good)
            bad[position] ^= 1 << generator.integers(8)
            Path("bad.nc").write_bytes(bad)
            with pytest.raises(md.InputError, match="damaged"):
                md.load("bad.nc")


def test_a_posterior_cut_with_xarray_is_refused(post):
    post.save("now.nc")
    for path in ("now.nc", SAVED / "posterior_v1.nc"):
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
            cut = {
                name: group.isel(draw=slice(10)).drop_encoding() for name, group in groups.items()
            }
            cut = xr.DataTree.from_dict(cut | {"/": xr.Dataset(attrs=tree.attrs)})
        cut.to_netcdf("cut.nc", engine="h5netcdf")
        with pytest.raises(md.InputError, match=r"edited|altered"):
            md.load("cut.nc")


def test_scores_edited_in_place_are_refused(post):
    import h5py

    post.save("now.nc")
    for path in ("now.nc", shutil.copy(SAVED / "posterior_v1.nc", ".")):
        with h5py.File(path, "r+") as file:
            file["graphs/log_weights"][:] += 1
        with pytest.raises(md.InputError, match=r"edited|altered"):
            md.load(path)
