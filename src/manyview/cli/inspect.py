"""manyview inspect"""

from manyview.cli.arguments import Data, Images, Tables, Video, given
from manyview.cli.terminal import as_options, show, show_facts
from manyview.core.text import printable


def inspect(data: Data, /, *, tables: Tables = None, images: Images = None, video: Video = None) -> None:
    """Say what was understood of some data or of a model, and what errors a detector would catch.

    Args:
        data: Data as fit takes it, or a model file.
    """
    from manyview.core.files import as_paths
    from manyview.model.file.container import is_model_file, load
    from manyview.model.fitting import new_model
    from manyview.report.description import describe_data, describe_model
    from manyview.report.sensitivity import describe_sensitivity

    paths = as_paths(data)
    if len(paths) == 1 and is_model_file(paths[0]):
        saved = load(paths[0])
        show_facts(describe_model(saved) | describe_sensitivity(saved))
        return
    facts, notes = describe_data(new_model(paths, None, given(tables, images, video)).source, paths)
    show_facts(facts)
    for note in notes:
        show(printable(as_options(note)))
