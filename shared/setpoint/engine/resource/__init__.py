"""Every decision about one resource. Nothing here touches a store, a clock or the cloud."""
