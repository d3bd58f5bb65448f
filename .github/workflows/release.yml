# Builds the wheels and the sdist, and tries each on its own platform. A tag such as v0.1.0 then
# puts them in a draft release; a manual run only keeps them as artifacts.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    name: Wheel for ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, python: "3.10" }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, python: "3.13" }
          - { runner: macos-15-intel, target: x86_64-apple-darwin, python: "3.12" }
          - { runner: macos-15, target: aarch64-apple-darwin, python: "3.13" }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc, python: "3.12" }
          - { runner: windows-11-arm, target: aarch64-pc-windows-msvc, python: "3.13" }
    steps:
      # Line endings must not change the bundled model's files, or its fingerprint.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          architecture: ${{ startsWith(matrix.target, 'aarch64') && 'arm64' || 'x64' }}
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          rust-toolchain: stable
          args: --release --locked --out dist
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          python -I .ci/first_use.py
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist/*.whl
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Try the sdist
        run: |
          python -m pip install dist/*.tar.gz
          python -I .ci/first_use.py
      - name: Check that the tag names the package's version
        if: github.event_name == 'push'
        run: test "v$(python -I -c 'import dualcse_rs; print(dualcse_rs.__version__)')" = "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  draft:
    name: Draft the release
    if: github.event_name == 'push'
    needs: [wheel, sdist]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
