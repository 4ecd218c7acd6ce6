locals {
  admitting = ["command", "config-upload"]

  # Each has a topic of the same name. A message does not say who published it, so a function tells a team's requests by
  # the subscription that brings them.
  subscriptions = merge(
    { for name, function in local.functions : name => { function = name, topic = function.topic } },
    {
      for pair in setproduct(local.admitting, keys(var.teams)) :
      join("/", pair) => { function = pair[0], topic = "${local.functions[pair[0]].topic}-${pair[1]}" }
    },
  )

  # The next tick replaces a lost tick or notification, and a dead letter has nowhere further to go.
  dead_lettered = setsubtract(keys(local.subscriptions), ["tick", "notify", "dead-letter"])
}

resource "google_pubsub_topic" "this" {
  for_each = setunion(["events"], values(local.subscriptions)[*].topic)

  project = var.project
  name    = "setpoint-${each.key}"
  labels  = local.labels

  depends_on = [google_project_service.platform]
}

locals {
  topic_paths = { for key, topic in google_pubsub_topic.this : key => "projects/${var.project}/topics/${topic.name}" }
}

# Not Eventarc triggers, which have no setting for the deadline, the backoff or dead letters.
resource "google_pubsub_subscription" "push" {
  for_each = local.subscriptions

  project = var.project
  # Others subscribe to the events too, so that topic's name would say too little.
  name   = "setpoint-${each.key == "notify" ? each.key : each.value.topic}"
  topic  = local.topic_paths[each.value.topic]
  labels = local.labels

  # Otherwise each resource's `ready` would cost an invocation.
  filter = each.key == "notify" ? "attributes.type = \"notification\"" : null

  # A shorter deadline would deliver a message again while it is being handled. The margin is for a cold start.
  ack_deadline_seconds       = local.functions[each.value.function].size.timeout + 30
  message_retention_duration = each.key == "tick" ? "600s" : "604800s"

  push_config {
    push_endpoint = google_cloudfunctions2_function.this[each.value.function].service_config[0].uri

    oidc_token {
      service_account_email = local.emails.push
    }
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = each.key == "dead-letter" ? "600s" : "120s"
  }

  dynamic "dead_letter_policy" {
    for_each = contains(local.dead_lettered, each.key) ? [local.topic_paths.dead-letters] : []

    content {
      dead_letter_topic = dead_letter_policy.value
      # A push that finds every instance busy counts as an attempt, so a burst needs many. The tick replaces a lost
      # wake, but nothing replaces a request, so that gets Pub/Sub's most: about three hours.
      max_delivery_attempts = contains(local.admitting, each.value.function) ? 100 : 20
    }
  }

  # By default a subscription is deleted after 31 idle days.
  expiration_policy {
    ttl = ""
  }

  depends_on = [google_cloud_run_v2_service_iam_member.invoker, google_service_account_iam_member.push_tokens]
}

# Without both of these, Pub/Sub goes on retrying and forwards nothing.
resource "google_pubsub_topic_iam_member" "dead_letter_forwarder" {
  project = var.project
  topic   = google_pubsub_topic.this["dead-letters"].name
  role    = "roles/pubsub.publisher"
  member  = local.pubsub_agent
}

resource "google_pubsub_subscription_iam_member" "dead_letter_forwarder" {
  for_each = local.dead_lettered

  project      = var.project
  subscription = google_pubsub_subscription.push[each.key].name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent
}

resource "google_cloud_tasks_queue" "wakes" {
  project  = var.project
  location = var.region
  name     = "setpoint"

  rate_limits {
    max_dispatches_per_second = 500
  }

  # Within a minute the tick finds whatever a task failed to wake.
  retry_config {
    max_attempts = 5
    min_backoff  = "1s"
    max_backoff  = "30s"
  }

  # Without this, nothing records why a task failed.
  stackdriver_logging_config {
    sampling_ratio = 1
  }

  depends_on = [google_project_service.platform]
}

resource "google_cloud_scheduler_job" "tick" {
  project   = var.project
  region    = var.region
  name      = "setpoint-tick"
  schedule  = "* * * * *"
  time_zone = "Etc/UTC"

  pubsub_target {
    topic_name = local.topic_paths.tick
    data       = base64encode("{}")
  }

  depends_on = [google_pubsub_subscription.push]
}

resource "google_cloud_scheduler_job" "command" {
  for_each = var.scheduled_commands

  project   = var.project
  region    = var.region
  name      = "setpoint-command-${each.key}"
  schedule  = each.value.schedule
  time_zone = each.value.time_zone

  pubsub_target {
    topic_name = local.topic_paths.commands
    data       = base64encode(jsonencode(merge({ by = "Cloud Scheduler job ${each.key}" }, each.value.command)))
  }

  retry_config {
    retry_count = 3
  }

  depends_on = [google_pubsub_subscription.push]
}
