"""Public data sets that are fetched by name, once, and checked against their published sums."""

from dataclasses import dataclass
from pathlib import Path

from evoae_rs.errors import InputError

FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


@dataclass(frozen=True)
class Download:
    """Where a set's `FILES` are, and their checksums."""

    url: str
    checksums: tuple[str, ...]


DOWNLOADS = {
    # LeCun, Cortes and Burges.
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "md5:9fb629c4189551a2d022fa330f9573f3",
            "md5:ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    # Xiao, Rasul and Vollgraf, of Zalando Research.
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        (
            "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "md5:25c81989df183df01b3e8a0aad5dffbe",
            "md5:bef4ecab320f06d8554ea6380940ec79",
            "md5:bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}


def fetch(name: str) -> Path:
    """Return the folder of a set's IDX files, in the user's cache or under `EVOAE_DATA`."""
    import pooch

    download = DOWNLOADS[name]
    cache = pooch.create(
        path=pooch.os_cache("evoae-rs"),
        env="EVOAE_DATA",
        base_url=download.url,
        registry={
            f"{name}/{file}": checksum
            for file, checksum in zip(FILES, download.checksums, strict=True)
        },
        urls={f"{name}/{file}": download.url + file for file in FILES},
    )
    try:
        paths = [cache.fetch(file) for file in cache.registry]
    except (OSError, ValueError) as fault:
        raise InputError(
            f"cannot download {name} from {download.url} ({fault}); "
            "pass a folder of its IDX files instead"
        ) from fault
    return Path(paths[0]).parent
