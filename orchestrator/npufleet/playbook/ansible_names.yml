# Names that Ansible has. A playbook that uses one which deploy lacks is told so.

# What `setup` gathers on Linux, each also a variable with the prefix ansible_.
facts: >-
  all_ipv4_addresses all_ipv6_addresses apparmor bios_date bios_vendor bios_version board_asset_tag board_name
  board_serial board_vendor board_version chassis_asset_tag chassis_serial chassis_vendor chassis_version cmdline
  default_ipv4 default_ipv6 device_links devices distribution_file_parsed distribution_file_path
  distribution_file_variety distribution_minor_version dns domain effective_group_id effective_user_id
  fibre_channel_wwn fips flags form_factor fqdn hostnqn interfaces is_chroot iscsi_iqn kernel_version loadavg local
  locally_reachable_ips lsb lvm machine_id memory_mb mounts packages pkg_mgr proc_cmdline processor processor_nproc
  product_name product_serial product_uuid product_version python real_group_id real_user_id selinux
  selinux_python_present service_mgr services swapfree_mb swaptotal_mb system_capabilities
  system_capabilities_enforced system_vendor systemd user_gecos user_shell userspace_architecture userspace_bits
  virtualization_role virtualization_tech_guest virtualization_tech_host virtualization_type
# Facts named after a network interface or a key's type.
fact_patterns: (lo|(eth|end|wlan|mlan|can|usb|docker)\d+|(en|wl)[opsx]\w+|ssh_host_key_\w+)

variables: >-
  ansible_collection_name ansible_config_file ansible_dependent_role_names ansible_diff_mode ansible_forks
  ansible_index_var ansible_inventory_sources ansible_limit ansible_loop ansible_loop_var ansible_parent_role_names
  ansible_parent_role_paths ansible_play_name ansible_play_role_names ansible_playbook_python ansible_role_name
  ansible_role_names ansible_search_path ansible_version inventory_dir inventory_file role_name role_names role_path
  template_destpath template_fullpath template_host template_path template_run_date template_uid

# Those of ansible.builtin, and the common ones of ansible.posix and community.general.
modules: >-
  acl add_host alternatives apk apt apt_key apt_repository archive assemble async_status at authorized_key
  blockinfile cron deb822_repository debconf dnf dnf5 docker_compose docker_container docker_image dpkg_selections
  expect filesystem find firewalld gather_facts get_url getent git group group_by hostname ini_file iptables
  known_hosts locale_gen lvg lvol make modprobe mount mount_facts nmcli npm opkg package package_facts pam_limits
  parted patch pause pip raw replace rpm_key script service_facts set_stats shutdown slurp snap subversion
  synchronize sysctl sysvinit tempfile timezone ufw unarchive uri user validate_argument_spec wait_for xml yum
  yum_repository
