locals {
  channels = concat(var.notification_channels, [for channel in google_monitoring_notification_channel.email : channel.name])

  # These are counted in metrics, because a policy that matches log lines itself stops after 20 alerts a day.
  log_alerts = {
    failed = {
      title  = "a resource failed"
      lines  = "jsonPayload.event=\"failed\""
      labels = ["stack", "team"]
      advice = "`setpoint status STACK` shows which, and `setpoint explain STACK.KEY` why."
    }
    missed_boundary = {
      title  = "a scheduled stop or start was not reached"
      lines  = "jsonPayload.event=\"schedule_missed\""
      labels = ["stack", "team", "action"]
      advice = "`setpoint status STACK` shows what failed or is blocked, and `setpoint explain STACK.KEY` why."
    }
    dead_letter = {
      title  = "a message was given up"
      lines  = "jsonPayload.event=\"dead_letter\""
      labels = ["subscription"]
      advice = "The log of that subscription's function has the cause. Mend it, then send the command or file again."
    }
  }

  in_queue = "resource.type=\"cloud_tasks_queue\" AND resource.labels.queue_id=\"${google_cloud_tasks_queue.wakes.name}\""

  # Each fires when `series`, taken over ten minutes, is `above` its limit. Each value of `apart` opens its own incident.
  alerts = merge(
    {
      for name, alert in local.log_alerts : name => {
        title   = alert.title
        series  = "metric.type=\"logging.googleapis.com/user/${google_logging_metric.logged[name].name}\" AND resource.type=\"cloud_run_revision\""
        measure = "SUM"
        above   = 0
        apart   = [for label in alert.labels : "metric.label.${label}"]
        advice  = alert.advice
      }
    },
    {
      backlog = {
        title = "messages are waiting"
        series = join(" AND ", [
          "metric.type=\"pubsub.googleapis.com/subscription/oldest_unacked_message_age\"",
          "resource.type=\"pubsub_subscription\"",
          # The suffix is a team's name.
          "resource.labels.subscription_id=monitoring.regex.full_match(\"setpoint-(${join("|", [for name, function in local.functions : name == "notify" ? name : function.topic])})(-.+)?\")",
        ])
        measure = "MAX"
        # Seconds. One delivery may take 570.
        above  = 900
        apart  = ["resource.label.subscription_id"]
        advice = "Read the log of that subscription's function. If it shows 429 and no errors, raise `max_instances`."
      }
      tasks_not_made = {
        title   = "Cloud Tasks refuses new timers"
        series  = "metric.type=\"cloudtasks.googleapis.com/api/request_count\" AND ${local.in_queue} AND metric.labels.api_method=\"CreateTask\" AND metric.labels.response_code!=\"ok\""
        measure = "SUM"
        above   = 4
        apart   = ["metric.label.response_code"]
        advice  = "Every poll waits up to a minute for the tick. The functions' logs have the cause."
      }
      tasks_not_sent = {
        title   = "Cloud Tasks cannot deliver timers"
        series  = "metric.type=\"cloudtasks.googleapis.com/queue/task_attempt_count\" AND ${local.in_queue} AND metric.labels.response_code!=\"ok\""
        measure = "SUM"
        # One task that uses up its five attempts is enough.
        above  = 4
        apart  = ["metric.label.response_code"]
        advice = "Every poll waits up to a minute for the tick. The queue's log has the cause; check the grants of setpoint-waker."
      }
    },
  )
}

resource "google_monitoring_notification_channel" "email" {
  for_each = var.alert_emails

  project      = var.project
  display_name = "Setpoint: ${each.key}"
  type         = "email"
  labels       = { email_address = each.key }

  depends_on = [google_project_service.platform]
}

resource "google_logging_metric" "logged" {
  for_each = local.log_alerts

  project     = var.project
  name        = "setpoint_${each.key}"
  description = "Setpoint: ${each.value.title}"
  filter      = "resource.type=\"cloud_run_revision\" AND resource.labels.service_name=~\"^setpoint-\" AND ${each.value.lines}"

  label_extractors = { for label in each.value.labels : label => "EXTRACT(jsonPayload.${label})" }

  metric_descriptor {
    metric_kind = "DELTA"
    value_type  = "INT64"

    dynamic "labels" {
      for_each = each.value.labels

      content {
        key = labels.value
      }
    }
  }

  depends_on = [google_project_service.platform]
}

resource "google_monitoring_alert_policy" "threshold" {
  for_each = local.alerts

  project               = var.project
  display_name          = "Setpoint: ${each.value.title}"
  combiner              = "OR"
  severity              = "ERROR"
  notification_channels = local.channels

  conditions {
    display_name = "Setpoint: ${each.value.title}"

    condition_threshold {
      filter          = each.value.series
      comparison      = "COMPARISON_GT"
      threshold_value = each.value.above
      duration        = "60s"
      # A count has no data while nothing goes wrong. An incident that stayed open then would hide the next one.
      evaluation_missing_data = "EVALUATION_MISSING_DATA_INACTIVE"

      aggregations {
        alignment_period     = "600s"
        per_series_aligner   = "ALIGN_${each.value.measure}"
        cross_series_reducer = "REDUCE_${each.value.measure}"
        group_by_fields      = each.value.apart
      }
    }
  }

  documentation {
    content = each.value.advice
  }

  # Monitoring takes up to ten minutes to learn of a new metric, and building the functions uses up some of those.
  depends_on = [google_pubsub_subscription.push]
}

resource "google_monitoring_alert_policy" "silent_tick" {
  project               = var.project
  display_name          = "Setpoint: the tick is silent"
  combiner              = "OR"
  severity              = "CRITICAL"
  notification_channels = local.channels

  conditions {
    display_name = "No tick succeeded in ten minutes"

    # PromQL, because an absence condition says nothing of a tick that has never once succeeded.
    condition_prometheus_query_language {
      query    = <<-QUERY
        (sum(increase(run_googleapis_com:request_count{
          monitored_resource="cloud_run_revision",
          service_name="${google_cloudfunctions2_function.this["tick"].name}",
          response_code_class="2xx"
        }[10m])) or vector(0)) < 1
      QUERY
      duration = "300s"
      # In a new project, the metric has no data until the first request.
      disable_metric_validation = true
    }
  }

  documentation {
    content = "Drift goes unchecked and lost messages are not made good. See the Scheduler job and the function setpoint-tick."
  }

  depends_on = [google_cloud_scheduler_job.tick]
}
