"""Who made each benchmark, and on what terms it may be used."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Source:
    display_name: str
    credit: str
    url: str
    licence: str
    non_commercial: bool = False
    evaluation_only: bool = False
    """Its publisher forbids training on it, or it is kept out of domain."""
    notice: str = ""
    """What else its publisher asks of users."""


SOURCES = {
    "tomi": Source(
        display_name="ToMi",
        credit="Le et al., 2019",
        url="https://github.com/facebookresearch/ToMi",
        licence="CC BY-NC 4.0",
        non_commercial=True,
    ),
    "hitom": Source(
        display_name="Hi-ToM",
        credit="Wu et al., 2023",
        url="https://github.com/ying-hui-he/Hi-ToM_dataset",
        licence="Apache-2.0",
    ),
    "exploretom": Source(
        display_name="ExploreToM",
        credit="Sclar et al., 2024",
        url="https://huggingface.co/datasets/facebook/ExploreToM",
        licence="CC BY-NC 4.0",
        non_commercial=True,
    ),
    "tombench": Source(
        display_name="ToMBench",
        credit="Chen et al., 2024",
        url="https://github.com/zhchen18/ToMBench",
        licence="MIT",
        notice="ToMBench's authors ask that nobody train on it.",
    ),
    "socialiqa": Source(
        display_name="SocialIQA",
        credit="Sap et al., 2019",
        url="https://huggingface.co/datasets/allenai/social_i_qa",
        licence="CC BY 4.0",
    ),
    "simpletom": Source(
        display_name="SimpleToM",
        credit="Gu et al., 2024",
        url="https://huggingface.co/datasets/allenai/SimpleToM",
        licence="ODC-BY",
        evaluation_only=True,
    ),
    "opentom": Source(
        display_name="OpenToM",
        credit="Xu et al., 2024",
        url="https://github.com/seacowx/OpenToM",
        licence="CC BY-NC 4.0",
        non_commercial=True,
        evaluation_only=True,
        notice="OpenToM is for evaluation only, and must not be sent to a service that trains on its input.",
    ),
    "tomato": Source(
        display_name="ToMATO",
        credit="Shinoda et al., 2025",
        url="https://github.com/nttmdlab-nlp/ToMATO",
        licence="Llama 3 Community License",
        evaluation_only=True,
        notice="ToMATO is for evaluation only.",
    ),
    "bigtom": Source(
        display_name="BigToM",
        credit="Gandhi et al., 2023",
        url="https://github.com/cicl-stanford/procedural-evals-tom",
        licence="MIT",
        evaluation_only=True,
    ),
    "emobench": Source(
        display_name="EmoBench",
        credit="Sabour et al., 2024",
        url="https://github.com/Sahandfer/EmoBench",
        licence="MIT",
        evaluation_only=True,
    ),
}
PAPER_SOURCES = ("tomi", "hitom", "exploretom", "tombench", "socialiqa", "simpletom", "opentom", "tomato")


def display_name(source: str) -> str:
    return SOURCES[source].display_name if source in SOURCES else source
