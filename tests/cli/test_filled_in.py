"""Variables, files and secrets as people give them, and the notes on text that will not work where it is put."""

import pytest

from tests.support.manifests import stack, vm
from tests.support.secrets import metadata_of
from tests.support.world import PROJECT, ZONE

HEAD = {"stack": "shop", "project": PROJECT, "zone": ZONE, "vars": {"env": "dev"}}


def with_metadata(cli, text):
    return cli.write(HEAD | stack(web=vm(metadata={"value": text})))


@pytest.mark.parametrize("text", ["", "\n", "# env: staging\n", "---\n", "{}", "[]", '""', "null"])
def test_a_var_file_that_sets_nothing_is_refused(cli, sandbox, text):
    arguments = (with_metadata(cli, "${{ vars.env }}"), "--var-file", cli.write(text, "staging.yaml"))
    assert cli.run("apply", *arguments, status=2).stderr.startswith("error: staging.yaml: this file sets no variable")
    assert sandbox.calls == []


def test_a_variable_chooses_the_file(cli, sandbox):
    cli.write("echo dev\n", "dev.sh")
    cli.write("echo staging\n", "staging.sh")
    cli.run("apply", with_metadata(cli, "${{ file(${{ vars.env }}.sh) }}"), "--var", "env=staging")
    assert metadata_of(sandbox) == {"value": "echo staging\n"}


@pytest.mark.parametrize(
    ("path", "env", "cause"),
    [
        ("${{ vars.env }}.sh", "qa", "file(qa.sh): there is no such file"),
        ("${{ vars.env }}.sh", "../outside", "outside the manifest's folder"),
        ("${{ vars.evn }}.sh", "dev", "`vars` has no `evn`"),
        ("${{ web.name }}.sh", "dev", "a path may hold only variables"),
    ],
)
def test_a_path_that_cannot_be_followed_is_refused_with_its_cause(cli, path, env, cause):
    manifest = with_metadata(cli, "${{ file(" + path + ") }}")
    (error,) = cli.run("validate", manifest, "--var", f"env={env}", status=2).stderr.splitlines()
    assert cause in error


@pytest.mark.parametrize("expression", ["vars.env", "secret(db)", "file(other.sh)", "web.private_ip"])
def test_an_expression_inside_a_file_gets_a_note_and_is_sent_as_it_is(cli, sandbox, expression):
    script = "#!/bin/sh\necho ${{ " + expression + " }}\n"
    cli.write(script, "boot.sh")
    manifest = with_metadata(cli, "${{ file(boot.sh) }}")
    note = "resources.web.metadata.value: line 2 of the file boot.sh has a `${{ }}` expression"
    assert note in cli.run("validate", manifest).stdout
    assert note in cli.run("plan", manifest).stderr
    assert note in cli.run("apply", manifest).stderr
    assert metadata_of(sandbox) == {"value": script}


def test_an_expression_inside_a_variable_gets_a_note(cli):
    out = cli.run("validate", with_metadata(cli, "${{ vars.env }}"), "--var", "env=${{ secret(db) }}").stdout
    assert "the variable `env` has a `${{ }}` expression" in out


def test_another_tools_expression_inside_a_file_gets_no_note(cli):
    cli.write("run: echo ${{ github.sha }}\n", "job.yaml")
    assert cli.run("plan", with_metadata(cli, "${{ file(job.yaml) }}")).stderr == ""


def test_a_file_that_ends_in_a_newline_gets_a_note_inside_a_url(cli):
    cli.write("db.internal\n", "host.txt")
    out = cli.run("validate", with_metadata(cli, "https://${{ file(host.txt) }}/shop")).stdout
    assert "the file host.txt ends in a line break" in out
