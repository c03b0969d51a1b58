groups:
  - name: nova-fairshare
    rules:
      - alert: FairShareNoLeader
        expr: max(fairshare_leader) < 1 or absent(fairshare_leader)
        for: 2m
        annotations:
          summary: No queue service is leading, so nothing leaves the queue.
      - alert: FairShareRoundsStalled
        expr: time() - max(fairshare_round_timestamp_seconds) > 900
        annotations:
          summary: No round has run for 15 minutes. See the queue service's log.
      - alert: FairShareSlowRounds
        expr: max(fairshare_round_seconds) > 5
        for: 15m
        annotations:
          summary: Rounds take more than 5 seconds each, so waiting servers start late.
      - alert: FairSharePolicyRefused
        expr: min(fairshare_policy_valid) < 1
        for: 5m
        annotations:
          summary: The policy file is bad. The last good policy is still in force.
      - alert: FairShareUnknownName
        expr: max by (kind, name) (fairshare_unknown_names) > 0
        for: 15m
        annotations:
          summary: "The policy names the {{ $labels.kind }} {{ $labels.name }}, which Keystone does not know."
      - alert: FairShareGuaranteeShortfall
        expr: max by (pool, group, resource) (fairshare_group_shortfall) > 0
        for: 15m
        annotations:
          summary: "{{ $labels.group }} is short of guaranteed {{ $labels.resource }} in {{ $labels.pool }}."
      - alert: FairShareServersEscapePreemption
        expr: >-
          max by (project) (fairshare_unshelvable_servers) > 0
          and on () max(fairshare_waiting_servers{reason=~"capacity|guarantee|reserved"}) > 0
        for: 5m
        annotations:
          summary: "Requests wait for room, and preemptible servers of {{ $labels.project }} cannot be shelved. See nova-fairshare status."
      - alert: FairShareServersOutstayTheirTerms
        expr: max by (project) (fairshare_overdue_servers) > 0
        for: 5m
        annotations:
          summary: "Servers of {{ $labels.project }} keep their room after their terms, because they cannot be shelved. See nova-fairshare status."
      - alert: FairShareEndingsLate
        expr: max(fairshare_ending_delay_seconds) > 1800
        annotations:
          summary: Terms end more than 30 minutes late. Look for a host that is down or a wrong clock, or raise max_endings_per_minute.
      - alert: FairShareShelvingStopped
        expr: max(fairshare_shelve_failures) >= 2
        annotations:
          summary: Shelving has stopped after two failures in a row. nova-fairshare status has the message.
      - alert: FairShareServiceUnavailable
        expr: max(fairshare_services_unavailable) > 0
        for: 5m
        annotations:
          summary: Endings and preemptions wait for Glance, Cinder, Neutron or Keystone. See nova-fairshare status.
      - alert: FairShareSnapshotLost
        expr: max(fairshare_lost_snapshots) > 0
        annotations:
          summary: The snapshot of a shelve has vanished from Glance. nova-fairshare status names its server.
      - alert: FairShareMailFails
        expr: max(fairshare_unsent_mails) > 0
        for: 30m
        annotations:
          summary: Users are not mailed their notices. nova-fairshare status says why.
      - alert: FairShareMovesStopped
        expr: max(fairshare_move_failures) >= 3
        annotations:
          summary: Moves have stopped after three failures in a row. nova-fairshare moves has the messages.
      - alert: FairShareMoveUnsettled
        expr: max(fairshare_moves_unsettled) > 0
        annotations:
          summary: A move has left a server in ERROR, or does not end. nova-fairshare status names the server.
      - alert: FairSharePaused
        expr: max(fairshare_paused) > 0
        for: 6h
        annotations:
          summary: Endings and preemptions are still paused. Run nova-fairshare resume.
      - alert: FairShareBookingAtRisk
        expr: max by (booking, pool, group) (fairshare_booking_at_risk) > 0
        for: 5m
        annotations:
          summary: "The booking {{ $labels.booking }} may not be kept. See nova-fairshare booking show."
      - alert: FairShareLongWaits
        expr: max(fairshare_wait_seconds{quantile="0.95"}) > 6 * 3600
        for: 30m
        annotations:
          summary: One in twenty waiting servers has waited for more than 6 hours.
      - alert: FairShareBudgetLow
        expr: min by (kind, name) (fairshare_credits_balance / fairshare_credits_budget) < 0.1
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} has less than a tenth of its budget left."
      - alert: FairShareServersBypassTheFilter
        expr: max(increase(fairshare_ledger_corrections_total[1h])) > 10
        annotations:
          summary: Servers start without the filter. Run nova-fairshare doctor on each scheduler.
