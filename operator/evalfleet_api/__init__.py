"""The types that the controllers and the tasks share: resources, messages and stored formats.

Their fields are a public contract. The Python names here are not.
"""

__version__ = "0.1.0"

GROUP = "evalfleet.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
