import pytest


@pytest.fixture(autouse=True)
def unicode_terminal(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
