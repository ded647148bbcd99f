import random
import re

import pytest

from timehc_trl import Example, shuffled_twin
from timehc_trl.task.prompts import question_text


def shown(story, twin=False):
    example = Example(id="x", story=story, question="Where?", answer="a")
    return question_text(shuffled_twin(example, 0) if twin else example).splitlines()[1:-2]


@pytest.mark.parametrize(
    "story",
    [
        "2 boys came in.|3 girls left.",
        "1 boy came in.|2 girls left.|3 dogs barked.",
        "2 Danes came in.|3 Poles left.",
        "1.5 kg were left.|2.5 kg were sold.",
        "1 day on, Ann came.|2 days on, Bo left.|3 days on, Cy hid.|4 days on, Di ran.|5 days on, Ed sat.",
        "1 个男孩进来了。|2 个女孩走了。",
    ],
)
def test_quantities_are_part_of_the_story(story):
    assert shown(story.split("|")) == story.split("|")
    assert sorted(shown(story.split("|"), twin=True)) == sorted(story.split("|"))


@pytest.mark.parametrize(
    "story",
    [
        "[1. ]Ann came.|[2. ]Bo left.|[5. ]Cy hid.",
        "[1 ]Ann came.|[2 ]May left.|[4 ]Cy hid.",
        "[1. ]Ann came.|[2. ]Bo left.|[2. ]Cy hid.|[1. ]Di ran.",
        "[1. ]2 boys came.|[2. ]3 girls left.",
        "[1. ]Ann came.|[2. ]Bo left.|3 cats followed.|[3. ]Cy hid.",
        "[1. ]Ann came.|[2 ]Bo left.|[3) ]Cy hid.",
        "[1 ]ann came|[2 ]bo left|[3 ]cy hid|[4 ]di ran|[5 ]ed sat",
        "[1、]小明来了。|[2、]小红走了。",
        "[۱. ]علی آیا۔|[۲. ]سارہ گئی۔",
    ],
)
def test_a_count_is_not(story):
    typed, meant = re.sub(r"[\[\]]", "", story).split("|"), re.sub(r"\[.*?\]", "", story).split("|")
    assert shown(typed) == meant
    assert sorted(shown(typed, twin=True)) == sorted(meant)


@pytest.mark.parametrize("seed", range(5))
def test_numbering_a_story_changes_neither_it_nor_its_twin(seed):
    draw = random.Random(seed)
    events = ["Ann came.", "2 boys left.", "3 girls hid.", "7 pm is late.", "3:1 was the score.", "the dog slept."]
    for _ in range(200):
        story = draw.sample(events, draw.randint(2, 6))
        style = draw.choice(["{}. {}", "{}) {}", "({}) {}", "[{}] {}", "{}: {}", "{}\t{}", "#{}: {}", "（{}）{}"])
        numbered = list(map(style.format, sorted(draw.sample(range(40), len(story))), story))
        assert shown(numbered) == shown(story) == story
        assert shown(numbered, twin=True) == shown(story, twin=True)
