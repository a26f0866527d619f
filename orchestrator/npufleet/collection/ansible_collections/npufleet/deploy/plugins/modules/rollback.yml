DOCUMENTATION:
  module: rollback
  short_description: Step back through a release's history
  description:
  - Make the release before the current one of NAME current again.
  options:
    name:
      description: The release's name.
      type: raw
      required: true
    to:
      description: The start of a model's SHA-256, as `status` lists it.
      type: raw
  notes:
  - It calls the C(deploy) command on the controller. The variable C(deploy_executable) names another one.
  - Files are on the controller. They are found as for M(ansible.builtin.copy), and in the working folder.
  - 'Check mode: It reports what would change.'
EXAMPLES: "- npufleet.deploy.rollback:\n    name: detector\n"
RETURN:
  status:
    description: ok, failed, unreachable or skipped. The result's other fields stand beside it.
    type: str
    returned: always
  findings:
    description: Notes, warnings and errors, each with a code, a message and a hint.
    type: list
    returned: always
  folder:
    description: The run's folder on the controller, if the task left one.
    type: str
    returned: always
