# What Google needs to turn the bundle into the functions' images.

resource "google_storage_bucket" "bundles" {
  project                     = var.project
  name                        = "${var.project}-setpoint-bundles"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true
  labels                      = local.labels

  depends_on = [google_project_service.platform]
}

# A function is rebuilt only when the object's name changes, so the name follows the content.
resource "google_storage_bucket_object" "bundle" {
  bucket = google_storage_bucket.bundles.name
  name   = "${filesha256(var.bundle)}.zip"
  source = var.bundle

  lifecycle {
    create_before_destroy = true
  }
}

resource "google_artifact_registry_repository" "images" {
  project       = var.project
  location      = var.region
  repository_id = "setpoint"
  format        = "DOCKER"
  labels        = local.labels

  cleanup_policies {
    id     = "superseded"
    action = "DELETE"

    condition {
      tag_state  = "UNTAGGED"
      older_than = "2592000s"
    }
  }

  depends_on = [google_project_service.platform]
}

resource "google_artifact_registry_repository_iam_member" "builder" {
  project    = var.project
  location   = var.region
  repository = google_artifact_registry_repository.images.repository_id
  role       = "roles/artifactregistry.writer"
  member     = local.members.builder
}

resource "google_project_iam_member" "builder_logs" {
  project = var.project
  role    = "roles/logging.logWriter"
  member  = local.members.builder
}

# The build reads a copy of the bundle from a bucket that Google makes later. The condition keeps it, and the
# packages that it installs, away from the manifests and Terraform's state.
resource "google_project_iam_member" "builder_source" {
  project = var.project
  role    = "roles/storage.objectViewer"
  member  = local.members.builder

  condition {
    title = "Function sources only"
    expression = join(" || ", [
      for prefix in ["gcf-v2-sources-", "gcf-v2-uploads-", "run-sources-"] :
      "resource.name.startsWith(\"projects/_/buckets/${prefix}\")"
    ])
  }
}
