"""Builds the extension module. Everything else is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "nova_fairshare._core",
            sources=sorted(glob("pybind/*.c") + glob("libcore/src/*/*.c")),
            depends=sorted(glob("libcore/**/*.h", recursive=True)),
            include_dirs=["libcore/include", "libcore/src"],
            libraries=["jansson", "m"],
            define_macros=[("Py_LIMITED_API", "0x030A0000")],
            py_limited_api=True,
            extra_compile_args=["-std=c11", "-O2", "-fvisibility=hidden"],
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
