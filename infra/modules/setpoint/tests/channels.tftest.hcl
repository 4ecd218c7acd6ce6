mock_provider "google" {
  source = "./tests/mocks"
}

variables {
  project          = "acme-ops"
  region           = "europe-west1"
  bundle           = "main.tf" # Only its hash is read.
  families         = ["compute"]
  managed_projects = ["acme-dev"]
}

run "no_channels" {
  command = plan

  assert {
    condition = !contains(concat(
      keys(google_cloudfunctions2_function.this), keys(google_service_account.this), keys(google_pubsub_subscription.push),
    ), "notify") && !contains(keys(google_pubsub_topic_iam_member.publisher), "tick/events")
    error_message = "Something is deployed for channels, though there are none."
  }

  assert {
    condition     = local.admission_environment.SETPOINT_CHANNELS == ","
    error_message = "Admission would accept any channel."
  }
}

run "two_channels_with_one_secret" {
  command = plan

  variables {
    channels = { ops = "chat", shop-dev = "chat" }
    teams    = { shop = { members = ["group:shop@example.com"], projects = ["shop-dev"], channels = ["shop-dev"] } }
  }

  assert {
    condition = [for grant in google_secret_manager_secret_iam_member.channel : "${grant.secret_id} ${grant.member}"] == [
      "chat serviceAccount:setpoint-notify@acme-ops.iam.gserviceaccount.com"
    ]
    error_message = "The secret is not granted to the notify function alone."
  }

  assert {
    condition = [
      for name, function in google_cloudfunctions2_function.this : name
      if contains(keys(function.service_config[0].environment_variables), "SETPOINT_NOTIFY_SECRETS")
    ] == ["notify"]
    error_message = "The secrets' names do not reach the notify function alone."
  }

  assert {
    condition     = local.team_rules.shop.channels == toset(["shop-dev"])
    error_message = "The functions are not told the team's channels."
  }
}

run "a_url_in_place_of_a_secret" {
  command = plan

  variables {
    channels = { ops = "json://127.0.0.1/hook" }
  }

  expect_failures = [var.channels]
}

run "a_name_that_no_manifest_could_give" {
  command = plan

  variables {
    channels = { Shop_Dev = "chat" }
  }

  expect_failures = [var.channels]
}

run "a_team_with_an_unknown_channel" {
  command = plan

  variables {
    teams = { shop = { members = ["group:shop@example.com"], projects = ["shop-dev"], channels = ["shop"] } }
  }

  expect_failures = [var.teams]
}

run "a_channels_secret_that_manifests_could_read" {
  command = plan

  variables {
    managed_projects = ["acme-ops"]
    channels         = { ops = "chat" }
    readable_secrets = ["projects/acme-ops/secrets/chat"]
  }

  expect_failures = [var.readable_secrets]
}
