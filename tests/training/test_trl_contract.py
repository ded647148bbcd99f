"""Each private name of TRL and transformers that the package uses, found from its code. An upgrade starts here."""

import ast
import inspect
import re
from argparse import ArgumentParser
from collections import defaultdict, namedtuple
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
import torch
import transformers
import trl

import timehc_trl
from timehc_trl.training.trl_adapter.fused_head import head_tiles_for

PACKAGE = Path(timehc_trl.__file__).parent
# `sampling` lies below `training`, and so cannot import its adapter.
ADAPTER = ("training/trl_adapter/", "sampling/shared_prompt/transformers_adapter.py")
LIBRARIES = ("trl", "transformers")
OF_OTHER_LIBRARIES = {*dir(torch.nn.Module()), *dir(ArgumentParser()), *dir(namedtuple("Any", ()))}
OF_OTHER_LIBRARIES.add(torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.__name__)


def is_private(name):
    return isinstance(name, str) and re.fullmatch(r"_[a-z]\w*", name) is not None


@cache
def modules():
    """Syntax trees, by path within the package."""
    return {
        file.relative_to(PACKAGE).as_posix(): ast.parse(file.read_bytes()) for file in sorted(PACKAGE.rglob("*.py"))
    }


@cache
def names_in_the_libraries():
    roots = [Path(library.__file__).parent for library in (trl, transformers)]
    files = [file for root in roots for file in root.rglob("*.py") if "transformers/models/" not in file.as_posix()]
    return {name for file in files for name in re.findall(r"\b_[a-z]\w*", file.read_text(encoding="utf-8"))}


@cache
def members(library_class):
    source = Path(inspect.getfile(library_class)).read_text(encoding="utf-8")
    return {*vars(library_class), *re.findall(r"self\.(_\w+)", source)}


def library_bases(own_class):
    """Also those that it is only mixed with."""
    mixed = [base for subclass in (own_class, *own_class.__subclasses__()) for base in subclass.__mro__]
    return [base for base in dict.fromkeys(mixed) if base.__module__.partition(".")[0] in LIBRARIES]


def classes():
    """Those that have a private member."""
    definitions = [
        (path, node)
        for path, tree in modules().items()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and private_members(node)
    ]
    # All are imported before any is looked at, so that a mixin knows its subclasses.
    imported = {
        path: import_module(f"timehc_trl.{path.removesuffix('.py').replace('/', '.')}") for path, _ in definitions
    }
    return [(path, node, getattr(imported[path], node.name)) for path, node in definitions]


def is_on_self(node):
    return isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("self", "super()")


def private_members(definition):
    methods = [node.name for node in definition.body if isinstance(node, ast.FunctionDef)]
    return set(filter(is_private, [*methods, *(node.attr for node in ast.walk(definition) if is_on_self(node))]))


def names_on_other_objects(node):
    if isinstance(node, ast.Attribute) and not is_on_self(node):
        return [node.attr]
    if isinstance(node, ast.keyword):
        return [node.arg]
    if isinstance(node, ast.ImportFrom):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
        return [getattr(node.args[1], "value", None)]
    return []


@cache
def private_names():
    """Each name, with the files that use it. A member of ours that takes a base's name by accident counts too."""
    uses, ours = defaultdict(set), set(OF_OTHER_LIBRARIES)
    ours |= {getattr(node, "name", None) for tree in modules().values() for node in tree.body}
    for path, definition, own_class in classes():
        inherited = set().union(*map(members, library_bases(own_class)))
        for name in private_members(definition):
            if name in inherited:
                uses[name].add(path)
            else:
                ours.add(name)
    for path, tree in modules().items():
        for name in filter(is_private, [name for node in ast.walk(tree) for name in names_on_other_objects(node)]):
            if name in uses or (name not in ours and name in names_in_the_libraries()):
                uses[name].add(path)
    return dict(uses)


def test_private_names_are_used_in_the_adapter_alone():
    assert "_prepare_inputs" in private_names()
    outside = {
        name: sorted(path for path in paths if not path.startswith(ADAPTER)) for name, paths in private_names().items()
    }
    assert {name: paths for name, paths in outside.items() if paths} == {}


def test_every_private_name_in_the_adapter_is_still_the_libraries_or_its_own():
    """An override whose base has gone would never be called, and nothing else would say so."""
    unknown = []
    for path, tree in modules().items():
        if path.startswith(ADAPTER):
            nodes = list(ast.walk(tree))
            defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
            attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
            defined |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
            defined |= {
                node.target.id
                for node in nodes
                if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)
            }
            used = {node.attr for node in attributes if ast.unparse(node.value) != "super()"}
            used |= {node.id for node in nodes if isinstance(node, ast.Name)}
            methods = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
            foreign = ({node.attr for node in attributes} - defined) | (methods - used)
            unknown += [f"{path}: {name}" for name in foreign if is_private(name) and name not in private_names()]
    assert unknown == []


def private_methods():
    for _, definition, own_class in classes():
        for node in ast.walk(definition):
            is_call = isinstance(node, ast.Call) and is_on_self(node.func)
            name = node.func.attr if is_call else node.name if isinstance(node, ast.FunctionDef) else None
            base = next((base for base in library_bases(own_class) if is_private(name) and name in vars(base)), None)
            if base:
                yield pytest.param(
                    node, inspect.signature(vars(base)[name]), id=f"{'call' if is_call else 'def'} {name}"
                )


@pytest.mark.parametrize(("node", "signature"), list(private_methods()))
def test_a_private_method_takes_what_we_pass_and_passes_what_we_take(node, signature):
    if isinstance(node, ast.Call):
        positional = [argument for argument in node.args if not isinstance(argument, ast.Starred)]
        spreads = len(positional) < len(node.args) or any(keyword.arg is None for keyword in node.keywords)
        keywords = dict.fromkeys(keyword.arg for keyword in node.keywords if keyword.arg)
        (signature.bind_partial if spreads else signature.bind)("self", *positional, **keywords)
    else:
        ours = [argument.arg for argument in node.args.args]
        theirs = list(signature.parameters)
        assert ours == (theirs[: len(ours)] if node.args.vararg or node.args.kwarg else theirs)


def test_trls_loss_reads_no_column_that_we_do_not_know():
    read = set(re.findall(r'inputs(?:\[|\.get\()"(\w+)"', inspect.getsource(trl.GRPOTrainer._compute_loss)))
    source = "".join(
        (PACKAGE / "training/grpo" / name).read_text(encoding="utf-8") for name in ("batches.py", "trainer.py")
    )
    for_images = re.compile("pixel|image|spatial|tiles|token_type")
    assert {name for name in read if f'"{name}"' not in source and not for_images.search(name)} == set()
    assert "advantages" in read


def test_trls_head_scores_small_tiles_on_a_cpu_alone_and_gives_the_same_gradient(tiny_model):
    model, ids = transformers.AutoModelForCausalLM.from_pretrained(tiny_model), torch.arange(10, 30)[None]
    model.resize_token_embeddings(1200, mean_resizing=False)
    trl.trainer.utils.add_fused_lm_head(model)

    def tiles_and_gradient(device):
        with head_tiles_for(torch.device(device)), torch.profiler.profile(record_shapes=True) as profile:
            loss = model(input_ids=ids, labels=ids, fused_lm_head=True).loss
        tiles = {event.input_shapes[0][-1] for event in profile.events() if event.name == "aten::amax"}
        return tiles, torch.autograd.grad(loss, model.lm_head.weight)

    (small, ours), (large, stock) = tiles_and_gradient("cpu"), tiles_and_gradient("cuda")
    assert (small, large) == ({512, 176}, {1200})
    torch.testing.assert_close(ours, stock)


def test_trl_builds_its_engine_through_the_names_that_we_replace():
    assert "VLLMGeneration" in trl.GRPOTrainer.__init__.__code__.co_names
    assert "LLM" in import_module("trl.generation.vllm_generation").VLLMGeneration._init_vllm.__code__.co_names
