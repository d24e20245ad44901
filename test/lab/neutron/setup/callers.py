"""A filter for api-paste.ini that takes a request's headers for what Keystone has checked."""
from neutron_lib import context


def factory(_config):
    def wrap(app):
        def serve(environ, start_response):
            if environ.get("HTTP_X_USER_ID"):
                environ["neutron.context"] = context.Context.from_environ(environ)
            return app(environ, start_response)
        return serve
    return wrap
