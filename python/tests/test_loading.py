"""Finding a user's export, binding `with` to it, and describing what it raises."""

import sys

import pytest
from headrace_worker.errors import StageError, describe, reason_of
from headrace_worker.loading import bind, find_export


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write_and_find(source, export="default", module="stage.py"):
        (tmp_path / module).write_text(source)
        return find_export(str(tmp_path), module, export)

    yield write_and_find
    for name in ("stage", "headrace_stage_json"):
        sys.modules.pop(name, None)


def test_the_default_export_is_the_one_public_function_that_the_module_defines(load):
    assert load("from os.path import join\ndef _helper(): ...\ndef run(row): ...").__name__ == "run"


@pytest.mark.parametrize(("export", "problem"), [("default", "exactly one"), ("c", 'has no "c"')])
def test_a_missing_export_lists_the_choices(load, export, problem):
    with pytest.raises(StageError, match=f"{problem}.*one of: a, b") as caught:
        load("def a(row): ...\ndef b(row): ...", export)
    assert caught.value.reason == "ExportNotFound"


def test_a_missing_module_has_its_own_reason(tmp_path):
    with pytest.raises(StageError) as caught:
        find_export(str(tmp_path), "absent.py", "default")
    assert caught.value.reason == "ModuleNotFound"


def test_a_module_does_not_replace_one_of_pythons(load):
    assert load("def run(row): return row", module="json.py")(1) == 1
    assert hasattr(sys.modules["json"], "dumps")


def test_arguments_are_shared_between_init_and_call():
    class Scale:
        def __init__(self, factor, ctx):
            self.factor, self.ctx = factor, ctx

        def __call__(self, row, offset):
            return row * self.factor + offset

        def close(self):
            return self.ctx

    function = bind(Scale, {"factor": 2, "offset": 1}, "the context")
    assert (function.call(3), function.close(), function.wants_context) == (7, "the context", False)


def test_a_misspelt_argument_fails_before_the_first_row():
    with pytest.raises(StageError, match=r'\(row, factor\) cannot be called.*"with" gives facter'):
        bind(lambda row, factor: row, {"facter": 2}, None)


def test_a_function_with_ctx_need_not_name_its_arguments():
    function = bind(lambda row, ctx: ctx, {"factor": 2}, None)
    assert (function.wants_context, function.call({}, ctx="the context")) == (True, "the context")


def test_an_instance_is_as_async_as_its_call_method():
    class Stream:
        async def __call__(self, row):
            yield row

    function = bind(Stream, {}, None)
    assert (function.is_async, function.is_generator) == (True, True)


def test_an_error_comes_first_and_shows_the_users_frames_only(load, tmp_path):
    with pytest.raises(ValueError) as caught:
        load("raise ValueError('no good')")
    text = describe(caught.value, str(tmp_path))
    assert text.startswith("ValueError: no good\n")
    assert 'File "stage.py", line 1' in text
    assert "headrace_worker" not in text


def test_a_missing_package_is_named_as_pip_knows_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "cv2", raising=False)
    error = ModuleNotFoundError("No module named 'cv2'", name="cv2")
    assert reason_of(error, "SetupFailed") == "PythonPackageMissing"
    assert "pip install opencv-python" in describe(error, "/")
