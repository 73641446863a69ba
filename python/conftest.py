"""Every test and docstring runs in an empty directory, with its own store and the default settings."""

import os
from pathlib import Path

import pytest

import jetmill
from jetmill import _settings


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, doctest_namespace):
    for name in list(os.environ):
        if name.startswith(("JETMILL_", "AWS_", "GOOGLE_", "AZURE_", "HF_TOKEN", "HF_ENDPOINT", "SLURM")):
            monkeypatch.delenv(name)
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    monkeypatch.setenv("JETMILL_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "HF_TOKEN_PATH"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    # For the scripts that tests start.
    monkeypatch.setenv("PYTHONPATH", str(Path(jetmill.__file__).parents[1]))
    monkeypatch.setattr(_settings, "_configured", {})
    doctest_namespace.update(jm=jetmill, Path=Path)
