- uses: actions/cache/restore@v5
  id: cache
  with:
    path: ${{ runner.temp }}/greenlit
    key: greenlit-gate-${{ runner.os }}-${{ runner.arch }}-@COMMIT@
- name: Build greenlit
  if: steps.cache.outputs.cache-matched-key == ''
  env:
    SOURCE: @SOURCE@
    COMMIT: "@COMMIT@"
  run: |
    if [[ -z $SOURCE || ! $COMMIT =~ ^[0-9a-f]{7,64}$ ]]; then
      echo "Set the repository variables GREENLIT_SOURCE and GREENLIT_REV to greenlit's git address and a commit's id."
      echo "A fork's pull request gets no variables, and needs the build that a push to the main branch caches."
      exit 1
    fi
    rustup toolchain install stable --profile minimal --no-self-update
    cargo +stable install --locked --root "$RUNNER_TEMP/greenlit" --git "$SOURCE" --rev "$COMMIT" greenlit
# At once, since a job that ends red would save nothing.
- uses: actions/cache/save@v5
  if: steps.cache.outputs.cache-matched-key == ''
  with:
    path: ${{ runner.temp }}/greenlit
    key: ${{ steps.cache.outputs.cache-primary-key }}
- name: Put greenlit on PATH
  run: echo "$RUNNER_TEMP/greenlit/bin" >>"$GITHUB_PATH"
