"""npuc's version, in the forms that Warboy's SDK gives its own."""


class Version(str):
    """The number as text, which also has the SDK's three fields."""

    @staticmethod
    def installed() -> "Version":
        from importlib.metadata import version

        return Version(version("npuc"))

    @property
    def version(self) -> str:
        return str(self)

    @property
    def stage(self) -> str:
        return "dev" if ".dev" in self else "release"

    @property
    def hash(self) -> str:
        """Of npuc's source, since an installed package has no commit."""
        from ..compiler.cache.code import own_digest

        return own_digest()


def full_version() -> str:
    return f"npuc {Version.installed()} (simulated devices)"
