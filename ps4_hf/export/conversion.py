"""A released checkpoint as a Hub folder."""

from pathlib import Path

from huggingface_hub import ModelCard, ModelCardData

from ..extraction.extractor import PS4Extractor
from ..io.files import atomic
from ..io.provenance import public_name
from ..pretrained import DEFAULT_DATASET, DEFAULT_MODEL, RELEASED_FILE

CARD_TEMPLATE = Path(__file__).with_name("card.md")


def convert(source: str, folder: Path, revision: str = "main") -> PS4Extractor:
    """Write any model that `from_pretrained` opens into a new or empty folder, with its code and a card."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder}: it exists and is not empty; choose another folder")
    model = PS4Extractor.from_pretrained(source, revision=revision)
    with atomic(folder.resolve()) as partial:
        model.save_pretrained(partial)
        card(model, source).save(partial / "README.md")
    return model


def card(model: PS4Extractor, source: str) -> ModelCard:
    """The card states a licence only for the authors' release: the weights of others come with their own."""
    is_ps4 = source == DEFAULT_MODEL or Path(source).name == RELEASED_FILE or Path(source, RELEASED_FILE).exists()
    data = ModelCardData(
        library_name="transformers",
        pipeline_tag="audio-to-audio",
        tags=["target-speaker-extraction", "ps4", "arxiv:2607.08111"],
    )
    if is_ps4:
        data.license = "apache-2.0"
        data.language = ["en", "zh"]
        data.datasets = [DEFAULT_DATASET]
    return ModelCard.from_template(
        data,
        template_path=str(CARD_TEMPLATE),
        source=" ".join(public_name(source).replace("`", "'").split()),
        is_ps4=is_ps4,
        millions=f"{model.num_parameters() / 1e6:.1f}",
    )
