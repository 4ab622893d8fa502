kind = "service-router"
name = "cart"
routes {
  match {
    http {
      path_prefix = "/v2"
      methods     = ["get", "Post"]
      header { name = "x-debug" present = true invert = false }
    }
  }
  destination {
    service_subset           = "v2"
    request_timeout          = "90s"
    idle_timeout             = "0s"
    num_retries              = 0
    retry_on_connect_failure = false
    retry_on_status_codes    = [503, "504"]
    request_headers { remove = "x-secret" }
  }
}
routes {
  match { http { methods = "delete" } }
  destination {}
}
routes {
  match {}
  destination { request_timeout = "1500ms" }
}
