"""These tests start Slurm and sshd in a network of their own, or act as several users, which only root can do."""

import os

import pytest
from machines import Slurm, Ssh, own_network
from scenario import Up


@pytest.fixture(autouse=True)
def network(isolated):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    with own_network():
        yield


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    # A socket's path must be short.
    with Slurm(tmp_path_factory.mktemp("s") / "slurm") as slurm:
        yield slurm.boot(monkeypatch)


@pytest.fixture
def ssh(tmp_path_factory, monkeypatch):
    with Ssh(tmp_path_factory.mktemp("s") / "ssh") as ssh:
        yield ssh.boot(monkeypatch)


@pytest.fixture
def up(tmp_path):
    with Up(tmp_path / "up") as up:
        yield up
