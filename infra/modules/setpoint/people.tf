resource "google_pubsub_topic_iam_member" "operator" {
  for_each = var.operators

  project = var.project
  topic   = google_pubsub_topic.this["commands"].name
  role    = "roles/pubsub.publisher"
  member  = each.key
}

# The CLI changes state only by sending commands, so the deployment's rules bind it too.
resource "google_project_iam_member" "operator" {
  for_each = var.operators

  project = var.project
  role    = "roles/datastore.viewer"
  member  = each.key
}

# Overwriting an object takes the permission to delete it, which objectCreator lacks.
resource "google_storage_bucket_iam_member" "uploader" {
  for_each = var.uploaders

  bucket = google_storage_bucket.config.name
  role   = "roles/storage.objectUser"
  member = each.key
}

resource "google_pubsub_topic_iam_member" "event_subscriber" {
  for_each = var.event_subscribers

  project = var.project
  topic   = google_pubsub_topic.this["events"].name
  role    = "roles/pubsub.subscriber"
  member  = each.key
}
