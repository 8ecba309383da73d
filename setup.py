from setuptools import setup

setup(cmake_source_dir=".", cmake_args=["-DPYDENOISE_PYTHON=ON"])
