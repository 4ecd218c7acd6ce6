resource "google_firestore_database" "state" {
  count = var.create_database ? 1 : 0

  project     = var.project
  name        = "(default)"
  location_id = coalesce(var.firestore_location, var.region)
  type        = "FIRESTORE_NATIVE"

  # It is the only record of what each stack created, so it outlives the deployment.
  delete_protection_state = "DELETE_PROTECTION_ENABLED"
  deletion_policy         = "ABANDON"

  depends_on = [google_project_service.platform]
}

# No query needs a composite index: each is equalities only, or one range. Nothing searches by `body`, the large field.
resource "google_firestore_field" "body" {
  for_each = toset(["stacks", "resources", "revisions", "watches", "rejections", "home"])

  project    = var.project
  collection = "setpoint-${each.key}"
  field      = "body"

  index_config {}

  depends_on = [google_project_service.platform, google_firestore_database.state]
}

resource "google_firestore_field" "expires" {
  project    = var.project
  collection = "setpoint-rejections"
  field      = "expires"

  ttl_config {}
  index_config {}

  depends_on = [google_project_service.platform, google_firestore_database.state]
}

resource "google_storage_bucket" "config" {
  project                     = var.project
  name                        = "${var.project}-setpoint-config"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  labels                      = local.labels

  versioning {
    enabled = true
  }

  lifecycle_rule {
    condition {
      days_since_noncurrent_time = 90
    }

    action {
      type = "Delete"
    }
  }

  depends_on = [google_project_service.platform]
}

# Reading this creates the account.
data "google_storage_project_service_account" "this" {
  project = var.project
}

resource "google_pubsub_topic_iam_member" "upload_notifier" {
  project = var.project
  topic   = google_pubsub_topic.this["uploads"].name
  role    = "roles/pubsub.publisher"
  member  = "serviceAccount:${data.google_storage_project_service_account.this.email_address}"
}

resource "google_storage_notification" "uploads" {
  bucket         = google_storage_bucket.config.name
  topic          = local.topic_paths.uploads
  event_types    = ["OBJECT_FINALIZE"]
  payload_format = "JSON_API_V1"

  depends_on = [google_pubsub_topic_iam_member.upload_notifier]
}
