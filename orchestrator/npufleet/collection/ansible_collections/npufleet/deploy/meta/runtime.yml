requires_ansible: '>=2.16'
plugin_routing:
  action:
    push:
      redirect: npufleet.deploy.task
    rollback:
      redirect: npufleet.deploy.task
    run:
      redirect: npufleet.deploy.task
    verify:
      redirect: npufleet.deploy.task
    bench:
      redirect: npufleet.deploy.task
    eval:
      redirect: npufleet.deploy.task
    convert:
      redirect: npufleet.deploy.task
action_groups:
  all:
  - push
  - rollback
  - run
  - verify
  - bench
  - eval
  - convert
