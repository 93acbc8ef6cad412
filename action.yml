name: tensorcore-audit
description: Fail when a model's matrix work falls off tensor cores.

inputs:
  inputs:
    description: Models, traces, plans, binaries or folders to audit, one on each line, without globs.
    required: true
  target:
    description: A GPU (H100) or an architecture (sm_90). Plans and recordings carry their own.
    default: ""
  options:
    description: Further arguments for `check`, one on each line, such as --strict or --dim=batch=1.
    default: ""
  sarif:
    description: Where to write the SARIF file; empty for none.
    default: tensorcore-audit.sarif
  python-version:
    description: The Python that runs the audit. The job's own Python is left as it is.
    default: "3.12"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - name: Install tensorcore-audit
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/tensorcore-audit"
        "$RUNNER_TEMP/tensorcore-audit/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Audit
      shell: bash
      # Through the environment, so that no input is read as shell code.
      env:
        INPUTS: ${{ inputs.inputs }}
        TARGET: ${{ inputs.target }}
        OPTIONS: ${{ inputs.options }}
        SARIF: ${{ inputs.sarif }}
      run: |
        lines() { sed 's/^[[:space:]]*//; s/[[:space:]]*$//; /^$/d' <<<"$1"; }
        mapfile -t paths < <(lines "$INPUTS")
        mapfile -t options < <(lines "$OPTIONS")
        target=$(lines "$TARGET") sarif=$(lines "$SARIF") scratch=$(mktemp -d)
        summary=$scratch/summary.md
        # The link's name gives the format, whatever the file is called.
        if [[ $sarif ]]; then ln -s "$(realpath -ms -- "$sarif")" "$scratch/report.sarif"; fi
        # Sites and kernel names are other people's text, which the runner must not obey.
        token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$token"
        status=0
        "$RUNNER_TEMP/tensorcore-audit/bin/tensorcore-audit" check ${target:+--target "$target"} \
          "${options[@]}" ${sarif:+--output "$scratch/report.sarif"} --output "$summary" \
          -- "${paths[@]}" 2>&1 || status=$?
        echo "::$token::"
        if [[ -f $summary ]]; then cat "$summary" >>"$GITHUB_STEP_SUMMARY"; fi
        exit "$status"
