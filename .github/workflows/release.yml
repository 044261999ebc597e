# A tag vVERSION publishes the image and the chart to the repository's GitHub packages, and the binaries as a release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    # Naming it turns pipefail on.
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Match the tag with the crate's version
        id: names
        env:
          REPOSITORY: ${{ github.repository }}
        run: |
          version="$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)"
          if [ "v$version" != "$GITHUB_REF_NAME" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml has version $version"
            exit 1
          fi
          echo "version=$version" >> "$GITHUB_OUTPUT"
          # Registries take only lower case.
          echo "image=ghcr.io/${REPOSITORY,,}" >> "$GITHUB_OUTPUT"
      - run: helm lint --strict charts/fleetwright

  # Nothing is pushed before this has passed.
  test:
    needs: check
    uses: ./.github/workflows/ci.yml
    with: {full: true}

  # Each on its own architecture, since the AWS SDK is too large to compile under emulation.
  image:
    needs: [check, test]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      TAGGED: ${{ needs.check.outputs.image }}:${{ needs.check.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Build
        run: |
          docker build --tag "$TAGGED" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label org.opencontainers.image.licenses=Apache-2.0 .
      - name: Start it as confined as the chart does, and compare its CRDs with the chart's
        run: docker run --rm --read-only --cap-drop ALL --network none "$TAGGED" crds | diff - charts/fleetwright/files/crds.yaml
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$TAGGED"

  # Unlike the image, these have `sandbox` and `simulate`. The older Ubuntu lets them run on an older glibc.
  binary:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-22.04}
          - {arch: arm64, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHIVE: fleetwright-${{ needs.check.outputs.version }}-linux-${{ matrix.arch }}.tar.gz
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --release --locked
          tar --create --gzip --file "$ARCHIVE" LICENSE NOTICE README.md --directory target/release fleetwright
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.arch }}
          path: ${{ env.ARCHIVE }}
          if-no-files-found: error

  publish:
    needs: [check, test, image, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.check.outputs.image }}
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {pattern: binary-*, path: dist, merge-multiple: true}
      - name: Package the chart, with the image's name in it
        run: |
          sed -i "s|^  repository: \"\"$|  repository: \"$IMAGE\"|" charts/fleetwright/values.yaml
          helm package charts/fleetwright --version "$VERSION" --app-version "$VERSION" --destination dist
          helm template "dist/fleetwright-$VERSION.tgz" --set settings.clusterName=any | grep --fixed-strings "$IMAGE:$VERSION"
      - name: Push the image for both architectures, and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm push "dist/fleetwright-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cp charts/fleetwright/files/crds.yaml deploy/cloudformation.yaml dist
          (cd dist && sha256sum -- * > "$RUNNER_TEMP/SHA256SUMS")
          flags=(--verify-tag --generate-notes)
          [[ "$VERSION" != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/* "$RUNNER_TEMP/SHA256SUMS"
