locals {
  channels = concat(var.notification_channels, [for channel in google_monitoring_notification_channel.email : channel.name])

  # Each label's value opens an incident of its own.
  log_alerts = {
    failed = {
      title  = "Setpoint: a resource failed"
      label  = "stack"
      advice = "`setpoint status STACK` shows which, and `setpoint explain STACK.KEY` why."
    }
    dead_letter = {
      title  = "Setpoint: a message was given up"
      label  = "subscription"
      advice = "The log of that subscription's function has the cause. Mend it, then send the command or file again."
    }
  }
}

resource "google_monitoring_notification_channel" "email" {
  for_each = var.alert_emails

  project      = var.project
  display_name = "Setpoint: ${each.key}"
  type         = "email"
  labels       = { email_address = each.key }

  depends_on = [google_project_service.platform]
}

resource "google_monitoring_alert_policy" "logged" {
  for_each = local.log_alerts

  project               = var.project
  display_name          = each.value.title
  combiner              = "OR"
  severity              = "ERROR"
  notification_channels = local.channels

  conditions {
    display_name = each.value.title

    condition_matched_log {
      filter = join(" AND ", [
        "resource.type=\"cloud_run_revision\"",
        "resource.labels.service_name=~\"^setpoint-\"",
        "jsonPayload.event=\"${each.key}\"",
      ])
      label_extractors = { (each.value.label) = "EXTRACT(jsonPayload.${each.value.label})" }
    }
  }

  alert_strategy {
    auto_close = "3600s"

    notification_rate_limit {
      period = "900s"
    }
  }

  documentation {
    content = each.value.advice
  }

  depends_on = [google_project_service.platform]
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
    }
  }

  documentation {
    content = "Drift goes unchecked and lost messages are not made good. See the Scheduler job and the function setpoint-tick."
  }

  depends_on = [google_cloud_scheduler_job.tick]
}
