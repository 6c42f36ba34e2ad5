"""Headless Chromium."""

import os
import shutil
import subprocess

import pytest

FLAGS = (
    "headless disable-gpu no-first-run disable-background-networking disable-component-update disable-sync "
    "allow-file-access-from-files dump-dom"
)


def probed(folder, probe):
    """The document that the HTML `probe` leaves. Pages forbid scripts, so it inspects one in `folder` by a frame."""
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    (folder / "probe.html").write_text(probe)
    command = [browser, *[f"--{flag}" for flag in FLAGS.split()], f"--user-data-dir={folder}/profile"]
    if os.geteuid() == 0:
        command.append("--no-sandbox")
    command.append((folder / "probe.html").as_uri())
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
