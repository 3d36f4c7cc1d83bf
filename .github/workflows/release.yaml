# For a tag such as v1.2.3: tests, and then publishes the wheel, the images and the chart.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Check that the tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(make --silent version)"
      - run: make test test-slow

  images:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        target: [images, cuda-image, cuda12-image]
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: make "$TARGET" REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" BUILD_FLAGS=--push
        env:
          TARGET: ${{ matrix.target }}

  chart-and-wheel:
    needs: images
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - name: Point the chart, and so the wheel, at the published images
        run: |
          sed -i "s|^  registry: \"\"|  registry: ghcr.io/${GITHUB_REPOSITORY_OWNER,,}|" deploy/helm/pronk/values.yaml
          ! git diff --quiet
      - name: Push the chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm package deploy/helm/pronk --destination dist
          helm push dist/pronk-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Attach the wheel to a release
        run: |
          python -m pip wheel --no-deps --wheel-dir dist .
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes "See CHANGELOG.md."
