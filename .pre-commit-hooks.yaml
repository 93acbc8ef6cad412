- id: tensorcore-audit
  name: tensorcore-audit
  description: Fail when matrix work falls off tensor cores. Name the inputs in `args`.
  entry: tensorcore-audit check
  language: python
  # An edit to a header or to the policy changes the verdict on files that were not touched.
  always_run: true
  pass_filenames: false
