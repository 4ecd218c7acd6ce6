locals {
  cdp_key_folder = "/secrets/cdp"
}

resource "google_cloudfunctions2_function" "this" {
  for_each = local.functions

  project  = var.project
  location = var.region
  name     = "setpoint-${each.key}"
  labels   = local.labels

  build_config {
    runtime           = "python313"
    entry_point       = each.value.entry_point
    service_account   = local.account_paths.builder
    docker_repository = "projects/${var.project}/locations/${var.region}/repositories/${google_artifact_registry_repository.images.repository_id}"

    source {
      storage_source {
        bucket = google_storage_bucket_object.bundle.bucket
        object = google_storage_bucket_object.bundle.name
      }
    }
  }

  service_config {
    service_account_email = local.emails[each.key]
    # Pub/Sub in the same project counts as internal.
    ingress_settings = "ALLOW_INTERNAL_ONLY"
    timeout_seconds  = each.value.size.timeout
    available_memory = each.value.size.memory
    # Cloud Run allows concurrency only with a whole CPU.
    available_cpu                    = "1"
    max_instance_request_concurrency = each.value.size.concurrency
    max_instance_count               = var.max_instances

    environment_variables = merge(
      {
        SETPOINT_STATE   = "firestore://${var.project}"
        SETPOINT_ACCOUNT = local.emails[each.key]
        # functions-framework sizes its thread pool by the CPUs, whatever Cloud Run sends at once. Half are spare, because
        # a request that has timed out keeps its thread while Cloud Run sends the next.
        THREADS = 2 * each.value.size.concurrency
      },
      length(var.teams) > 0 ? { SETPOINT_TEAMS = jsonencode(local.team_rules) } : {},
      lookup(local.environments, each.key, {}),
    )

    dynamic "secret_environment_variables" {
      for_each = each.key == "cdp" ? [var.cdp] : []
      iterator = cdp

      content {
        key        = "CDP_ACCESS_KEY_ID"
        project_id = data.google_project.this.number
        secret     = cdp.value.access_key_id_secret
        version    = cdp.value.version
      }
    }

    # A file, because cdpcli takes a PEM key no other way. It takes an Ed25519 key from one too.
    dynamic "secret_volumes" {
      for_each = each.key == "cdp" ? [var.cdp] : []
      iterator = cdp

      content {
        mount_path = local.cdp_key_folder
        project_id = data.google_project.this.number
        secret     = cdp.value.private_key_secret

        versions {
          version = cdp.value.version
          path    = basename(local.cdp_environment.CDP_PRIVATE_KEY)
        }
      }
    }
  }

  depends_on = [
    google_artifact_registry_repository_iam_member.builder,
    google_project_iam_member.builder_logs,
    google_project_iam_member.builder_source,
    google_secret_manager_secret_iam_member.cdp,
    google_secret_manager_secret_iam_member.channel,
    # Admission must not accept a project before the families may act there.
    google_project_iam_member.family,
    google_project_iam_member.state,
    google_firestore_field.body,
    google_firestore_field.record,
  ]
}

resource "google_cloud_run_v2_service_iam_member" "invoker" {
  for_each = google_cloudfunctions2_function.this

  project  = var.project
  location = var.region
  name     = each.value.name
  role     = "roles/run.invoker"
  member   = local.members.push

  # A function that is made anew loses its policy.
  lifecycle {
    replace_triggered_by = [google_cloudfunctions2_function.this[each.key].id]
  }
}
