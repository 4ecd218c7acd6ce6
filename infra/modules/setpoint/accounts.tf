# The service accounts, and what they may do in Setpoint's own project. The managed projects are in permissions.tf.

resource "google_service_account" "this" {
  for_each = merge(
    { for name, _ in local.functions : name => "Setpoint: the ${name} function" },
    {
      push    = "Setpoint: Pub/Sub calls the functions as this"
      waker   = "Setpoint: Cloud Tasks publishes polling messages as this"
      builder = "Setpoint: builds the functions' images"
    },
  )

  project      = var.project
  account_id   = "setpoint-${each.key}"
  display_name = each.value

  depends_on = [google_project_service.platform]
}

locals {
  # Spelled out so that a plan shows who gets each grant.
  emails = {
    for name, account in google_service_account.this : name => "${account.account_id}@${var.project}.iam.gserviceaccount.com"
  }
  members       = { for name, email in local.emails : name => "serviceAccount:${email}" }
  account_paths = { for name, email in local.emails : name => "projects/${var.project}/serviceAccounts/${email}" }
  pubsub_agent  = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
  tasks_agent   = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-cloudtasks.iam.gserviceaccount.com"
}

# grants.json says who may write the state, publish and queue tasks. The emulated topology and the simulation read the
# same file, and refuse whatever it does not grant. In the file, FAMILIES stands for each family that is switched on.
#
# `command` publishes to the families because `setpoint doctor` has each family's function test its own permissions.
# `tick` writes because it repairs lost scope documents and upgrades old records. It publishes to `events` to announce a
# notification again until the channel has taken it.
locals {
  listed_grants = jsondecode(file("${path.module}/grants.json"))

  grants = {
    for name in concat(keys(local.functions), ["waker"]) :
    name => local.listed_grants[contains(var.families, name) ? "FAMILIES" : name]
  }

  publishes = {
    for name, grant in local.grants : name => flatten([
      for topic in concat(grant.publishes, length(var.channels) > 0 ? grant.publishes_with_channels : []) :
      topic == "FAMILIES" ? tolist(var.families) : tolist([topic])
    ])
  }

  enqueuers = toset([for name, grant in local.grants : name if grant.queues_tasks])
}

resource "google_project_iam_member" "state" {
  for_each = local.functions

  project = var.project
  role    = local.grants[each.key].writes_state ? "roles/datastore.user" : "roles/datastore.viewer"
  member  = local.members[each.key]
}

resource "google_pubsub_topic_iam_member" "publisher" {
  for_each = merge([
    for name, topics in local.publishes : { for topic in topics : "${name}/${topic}" => { account = name, topic = topic } }
  ]...)

  project = var.project
  topic   = google_pubsub_topic.this[each.value.topic].name
  role    = "roles/pubsub.publisher"
  member  = local.members[each.value.account]
}

resource "google_cloud_tasks_queue_iam_member" "enqueuer" {
  for_each = local.enqueuers

  project  = var.project
  location = var.region
  name     = google_cloud_tasks_queue.wakes.name
  role     = "roles/cloudtasks.enqueuer"
  member   = local.members[each.key]
}

# Whoever creates a task must be allowed to act as the account that it names. Google's guide asks the same for the agent
# that sends it.
resource "google_service_account_iam_member" "waker_user" {
  for_each = merge({ for name in local.enqueuers : name => local.members[name] }, { agent = local.tasks_agent })

  service_account_id = local.account_paths.waker
  role               = "roles/iam.serviceAccountUser"
  member             = each.value
}

# Projects that enabled Pub/Sub by April 2021 lack this by default.
resource "google_service_account_iam_member" "push_tokens" {
  service_account_id = local.account_paths.push
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent
}

resource "google_storage_bucket_iam_member" "manifest_reader" {
  for_each = google_storage_bucket.config

  bucket = each.value.name
  role   = "roles/storage.objectViewer"
  member = local.members.config-upload
}

resource "google_secret_manager_secret_iam_member" "cdp" {
  for_each = toset(contains(var.families, "cdp") ? [var.cdp.access_key_id_secret, var.cdp.private_key_secret] : [])

  project   = var.project
  secret_id = each.key
  role      = "roles/secretmanager.secretAccessor"
  member    = local.members["cdp"]
}

resource "google_secret_manager_secret_iam_member" "channel" {
  for_each = toset(values(var.channels))

  project   = var.project
  secret_id = each.key
  role      = "roles/secretmanager.secretAccessor"
  member    = local.members["notify"]
}
