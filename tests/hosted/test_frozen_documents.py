import json
from datetime import UTC, datetime

import pytest
from google.cloud import firestore

from setpoint.runtime.firestore_store import FirestoreStore
from tests.support.frozen import SAMPLES, check_that_it_finishes


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_frozen_documents_open_and_their_operations_finish(deployment, sample):
    client = firestore.Client(f"frozen-{sample.name}")
    for collection, documents in json.loads((sample / "firestore.json").read_text()).items():
        for id, fields in documents.items():
            # JSON has no timestamps.
            stamp = {"expires": datetime.fromtimestamp(fields["expires"], UTC)} if "expires" in fields else {}
            client.collection(collection).document(id).create(fields | stamp)
    check_that_it_finishes(sample, FirestoreStore(client))
