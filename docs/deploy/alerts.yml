# Prometheus rules for Tickhost. Every host reports the same gauges, so each rule takes their maximum.
groups:
  - name: tickhost
    rules:
      # With no host up there are no gauges, and none of the other rules can fire.
      - alert: TickhostDown
        expr: absent(up{job="tickhost"} == 1)
        for: 2m
        annotations:
          summary: No Tickhost host answers, or none reaches its database.

      - alert: TickhostScheduleOverdue
        expr: max by (team, plugin, trigger) (tickhost_trouble{kind=~"overdue|ahead"}) == 1
        annotations:
          summary: "{{ $labels.team }}/{{ $labels.plugin }}/{{ $labels.trigger }} has not succeeded when it should have."

      - alert: TickhostDeadTasks
        expr: max by (team, plugin, trigger) (tickhost_dead_tasks) > 0
        annotations:
          summary: "{{ $labels.team }}/{{ $labels.plugin }}/{{ $labels.trigger }} has {{ $value }} dead tasks."

      - alert: TickhostTriggerInTrouble
        expr: max by (team, plugin, trigger, kind) (tickhost_trouble{kind=~"broken|old-rows|failing|unreadable|late|backed-up"}) == 1
        for: 10m
        annotations:
          summary: "{{ $labels.team }}/{{ $labels.plugin }}/{{ $labels.trigger }} is {{ $labels.kind }}."

      # Leave out the triggers that are meant to stay paused.
      - alert: TickhostLeftPaused
        expr: max by (team, plugin, trigger) (tickhost_paused) == 1
        for: 1d
        annotations:
          summary: "{{ $labels.team }}/{{ $labels.plugin }}/{{ $labels.trigger }} has been paused for a day."

      - alert: TickhostLosingLeases
        expr: sum(increase(tickhost_lost_leases_total[15m])) > 2
        annotations:
          summary: Hosts keep stopping in mid-run, or losing the database.
