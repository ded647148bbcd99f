"""A few rows of our own text in each publisher's format, with the quirks of the real files."""

import csv
import json
import shutil
import zipfile

from timehc_trl.data.benchmarks.reading import BENCHMARKS

NAMES = ["Noor", "Ivo", "Ravi", "Tam", "Edda", "Kofi", "Suvi", "Bram", "Lio", "Wren"]


def write_published_files(folder):
    for write in (_tomi, _hitom, _exploretom, _tombench, _socialiqa, _simpletom, _opentom, _tomato, _bigtom, _emobench):
        target = folder / write.__name__.lstrip("_")
        target.mkdir(parents=True)
        write(target)
    shutil.copytree(folder / "hitom", folder / "hitom_fresh")
    return folder


def _save(file, *documents):
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(json.dumps(document) + "\n" for document in documents))


def _tomi(folder):
    with zipfile.ZipFile(folder / "tomi_balanced_story_types.zip", "w") as archive:
        for split, name in zip(("train", "val", "test"), NAMES, strict=False):
            story = (
                f"1 {name} entered the loft.\n2 The kite is in the tin_case.\n3 {name} hates the rain\n"
                f"4 {name} moved the kite to the sea_chest.\n"
            )
            archive.writestr(
                f"tomi_balanced_story_types/fb_all_{split}.txt",
                f"{story}5 Where was the kite at first?\ttin_case\t1\n{story}5 Where will {name} look?\tsea_chest\t1\n",
            )
            archive.writestr(
                f"tomi_balanced_story_types/fb_all_{split}.trace",
                "enter,memory,true_belief\nenter,first_order_0_no_tom,true_belief\n",
            )


def _hitom(folder):
    rows = [
        {
            "prompting_type": prompting,
            "deception": False,
            "question_order": depth,
            "sample_id": depth,
            "story": "Read this.\n1 Noor entered the loft.\n2 The kite is in the tin_case.\n\n***\n",
            "question": f"Where does {'Noor think ' * depth}the kite lie?",
            "choices": "A. sea_chest, B. tin_case",
            "answer": answer,
        }
        for prompting, answer in (("CoTP", "tin_case"), ("VP", "sea_chest"))
        for depth in range(5)
    ]
    _save(folder / "Hi-ToM_data.json", {"data": rows})


def _exploretom(folder):
    with (folder / "ExploreToM-data-sample.csv").open("w", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["story_structure", "question", "expected_answer", "qprop=nth_order", "param=story_type"])
        for name in NAMES:
            story = (
                f"{name} entered the loft. {name} painted the kite {name} moved the kite to the tin case, which is "
                "also located in the loft. While this action was happening, Pia peeked in."
            )
            table.writerow([story, "In which container is the kite now?", "tin case", "-1", "tomi"])
            table.writerow([story, "Does Pia believe that the kite is painted?", "No", "1", "tomi"])


def _tombench(folder):
    for number, file in enumerate(BENCHMARKS["tombench"].files):
        row = {
            "能力\nABILITY": "Emotion: Typical ",
            "故事": f"故事 {max(number, 1)}",  # The first two tasks translate one story in two ways.
            "STORY": f"Noor wins {number} kites.",
            "QUESTION": "What does Noor feel?",
            "OPTION-A": "A great joy",
            "OPTION-B": "B. Dread",
            "OPTION-C": float("nan"),
            "OPTION-D": float("nan"),
            "答案\nANSWER": "A. ",
        }
        _save(folder / file.path, row)


def _socialiqa(folder):
    def row(name):
        options = {"answerA": "rest", "answerB": "fly it", "answerC": "sell it"}
        return {"context": f"{name} built a kite.", "question": "What next?", **options}

    splits = {
        "train": [("Noor", 2), ("Noor", 2), ("Ivo", 1), ("Ivo", 3), ("Ravi", 2), ("Tam", 2)],
        "dev": [("Tam", 2), ("Edda", 1)],
    }
    for split, rows in splits.items():
        _save(folder / "socialiqa-train-dev" / f"{split}.jsonl", *(row(name) for name, _ in rows))
        _save(folder / "socialiqa-train-dev" / f"{split}-labels.lst", *(label for _, label in rows))


def _simpletom(folder):
    for config in ("behavior-qa", "mental-state-qa", "judgment-qa"):
        row = {
            "story": "The kite has a hidden tear. Ivo buys it.",
            "question": f"A question of {config}?",
            "scenario_name": "shop",
            "choices": {"text": ["Sensible", "Not sensible"], "label": ["A", "B"]},
            "answerKey": "A",
        }
        _save(folder / config / "test.jsonl", row)


def _opentom(folder):
    plot = {
        "narrative": "Mr. Oke saw the kite. He took it.\n\nIt is on the shelf now.",
        "plot_info": {"original_place": "tin case", "move_to_place": "the top shlef"},
    }
    questions = {
        "attitude": ("How does Noor take it?", "negative"),
        "location_cg_fo": ("Does Noor think it stayed?", "Yes"),
        "location_cg_so": ("Does Noor think that Oke thinks it stayed?", "No"),
        "location_fg_fo_new": ("From narrator's view, where is it?", "the top shelf"),
        "location_fg_so_new": ("Where does Noor think that Oke puts it?", "tin case"),
        "multihop_fo": ("What of the case's fullness?", "less full"),
        "multihop_so": ("What of the kite's accessibility?", "less accessible"),
    }
    _save(folder / "opentom_data" / "meta_data.json", {"7": plot})
    for name, (question, answer) in questions.items():
        _save(folder / "opentom_data" / f"{name}.json", {"7": [{"question": question, "answer": answer}]})


def _bigtom(folder):
    rows = [
        [
            f"{name} is at the beach. {name} wants to fly a kite. The kite looks sound. {name} believes it is sound. "
            "A gull leaves it torn.",
            *(f"{name} {verb} the gull." for verb in ("sees", "does not see")),
            *(f"{name} fetches the {thing}." for thing in ("tape", "string")),
            *("How does the kite seem?", "unused", f"What will {name} do?"),
            *("It seems torn.", "unused", "Mend the torn kite; then fly it.", "It seems sound.", "unused", "Fly it."),
            *["unused"] * 5,
        ]
        for name in NAMES
    ]
    with (folder / "bigtom.csv").open("w", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows(rows)


def _emobench(folder):
    rows = [
        {"qid": str(at), "language": language, "scenario": f"{name}{told}", "subject": name}
        for at, name in enumerate(NAMES[:4])
        for language, told in (("en", " lost a kite."), ("zh", "丢了风筝。"))
    ]
    acting = {"question type": "Action", "choices": ["Weep", "Look for it"], "label": "Look for it"}
    feeling = {"emotion_choices": ["Joy", "Grief", "Pride"], "emotion_label": "Grief"}
    feeling |= {"cause_choices": ["The kite is gone", "Rain"], "cause_label": "The kite is gone"}
    _save(folder / "EA.jsonl", *(row | acting for row in rows))
    _save(folder / "EU.jsonl", *(row | feeling for row in rows))


def _tomato(folder):
    row = {
        "conversation": 'Noor Oke: "Hello. Is that my kite?"\nIvo Lund: "No.\nIt is mine."',
        "q": "What does Noor think that Ivo wants?",
        **{f"a{index}": text for index, text in enumerate(["to keep it", "to sell it", "to fly it", "to go"])},
        "a_idx": 0,
        "order": 2,
        "mental_state": "desire",
        "false_belief": True,
    }
    _save(folder / "tomato_fb.json", [row])
