# A fleet of five. Copy this file to inventory/boards.yml and put in your own addresses:
# files named *.example.* are read only when -i names them. docs/inventory.md lists every key.

# What holds for every board, unless the board says otherwise.
defaults:
  user: root

boards:
  # An address is enough for root with no password, a key in ssh-agent or a Host in ~/.ssh/config.
  # The SoC, the BSP and the delegate are detected.
  imx8mp-01:
    host: 192.0.2.11
    groups: [imx]

  imx93-01:
    host: 192.0.2.12
    key: ~/.ssh/id_ed25519
    groups: [imx]
    # Keep models on a partition with room. The default is ~/.deploy.
    # deploy_dir: /data/deploy

  imx95-01:
    host: 192.0.2.13
    groups: [imx]
    # Behind a jump host:
    # ansible_ssh_common_args: -J me@gateway.example.com
    # The converter on this machine that matches the board's BSP:
    # neutron_converter: ~/eiq/bin/neutron-converter

  genio700-01:
    host: 192.0.2.21
    groups: [genio]
    # Where detection falls short, say what the board is:
    # soc: genio700

  genio1200-01:
    host: 192.0.2.22
    user: ubuntu
    # From the environment, so that this file can be shared. `ask_password: true` prompts instead.
    password: "{{ lookup('env', 'GENIO_PASSWORD') }}"
    groups: [genio]
