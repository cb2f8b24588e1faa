"""manyview extract"""

from manyview.cli.arguments import Data, Force, Images, Output, Tables, Video, given, inputs
from manyview.core.progress import log


def extract(
    data: Data,
    /,
    *,
    output: Output,
    scheduler: str | None = None,
    force: Force = False,
    tables: Tables = None,
    images: Images = None,
    video: Video = None,
) -> None:
    """Compute the views of images, video, sound or records once, as a data set that fit and benchmark can read.

    Args:
        data: Images, videos, recordings or tables.
        output: The .npz or .mat file to write.
        scheduler: The address of a Dask scheduler, whose workers share the images.
    """
    from manyview.core.files import as_paths, check_suffix
    from manyview.io.arrays.native import write
    from manyview.io.results.kinds import DATA_SET
    from manyview.io.results.outputs import prepare_outputs
    from manyview.model.fitting import new_model

    paths, options = as_paths(data), given(tables, images, video)
    prepare_outputs({DATA_SET: output}, inputs(paths, options), force)
    check_suffix(output, ".npz", ".mat")
    model = new_model(paths, None, options)
    if scheduler:
        from manyview.cluster.jobs import extract_on_cluster

        dataset = extract_on_cluster(model, paths, scheduler)
    else:
        dataset = model.source.extract(paths)
    write(dataset, output)
    log.info(f"Wrote {dataset.views} to {output}.")
