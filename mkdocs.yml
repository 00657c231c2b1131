site_name: probcost
use_directory_urls: false # so that the built site also opens from a folder

nav:
  - Home: index.md
  - Gaussian processes:
      - Regression: gp-regression.md
      - The automatic model: automatic-model.md
      - Forecasting: forecasting.md
      - Kernels: kernels.md
      - Kernel search: kernel-search.md
      - Components: components.md
      - Several outputs: several-outputs.md
      - Surrogates: surrogates.md
      - Outliers and counts: likelihoods.md
      - Classification: classification.md
      - Hyperparameter uncertainty: hyperparameters.md
      - Plots: plots.md
      - Saving: saving.md
  - Large data:
      - Choosing a solver: large-data.md
      - State space: state-space.md
      - Inducing points: inducing-points.md
      - Clusters: clusters.md
  - Inference and integrals:
      - Variational inference: variational-inference.md
      - Integration: integration.md
      - Gaussians: gaussians.md
  - Scoring and tuning:
      - Costs: costs.md
      - Divergences: divergences.md
      - Tuning with Optuna: tuning.md
  - Moving over:
      - From scikit-learn: from-scikit-learn.md
      - From pm.fit: from-pm-fit.md
  - API reference:
      - Gaussian processes: reference/gp.md
      - Kernels: reference/kernels.md
      - Solvers: reference/solvers.md
      - Variational inference: reference/vi.md
      - Integration: reference/integration.md
      - Gaussians: reference/gaussian.md
      - Costs: reference/costs.md
      - Divergences: reference/divergences.md
      - Tuning: reference/tuning.md
      - Plots: reference/plot.md
  - About:
      - Limits: limits.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
      - Contributing: contributing.md

theme:
  name: readthedocs
  navigation_depth: 3
extra_css: [style.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight:
      use_pygments: false # the theme colours code itself
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
