# From the repository's root: conda env create -f environment.yml (or micromamba create -f environment.yml).
# The dependencies are listed once, in pyproject.toml.
name: combemb
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - -e .
