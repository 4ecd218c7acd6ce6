# Earlier versions had one of each of these. Without this file, an upgrade would try to delete the manifests' bucket.

moved {
  from = google_storage_bucket.config
  to   = google_storage_bucket.config["uploads"]
}

moved {
  from = google_storage_bucket_iam_member.manifest_reader
  to   = google_storage_bucket_iam_member.manifest_reader["uploads"]
}

moved {
  from = google_storage_notification.uploads
  to   = google_storage_notification.uploads["uploads"]
}

moved {
  from = google_pubsub_topic_iam_member.upload_notifier
  to   = google_pubsub_topic_iam_member.upload_notifier["uploads"]
}

moved {
  from = google_firestore_field.expires
  to   = google_firestore_field.expires["rejections"]
}
