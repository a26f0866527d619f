/* Stand-ins for NNStreamer's elements, as a real GStreamer plugin. They pass frames on unchanged;
 * tensor_filter first hands each to the program that $STANDIN_FILTER names, and waits for its answer. */
#include <gst/gst.h>
#include <signal.h>
#include <stdio.h>

typedef struct {
  GstElement element;
  GstPad *src;
  FILE *frames, *answers;
} Standin;

static const char *PROPERTIES[] = {"mode", "option", "framework", "model", "custom",
                                   "input", "inputtype", "output", "outputtype"};

static gboolean infer(Standin *self, GstBuffer *buffer) {
  if (!self->frames) {
    gchar **argv;
    gint in, out;
    signal(SIGPIPE, SIG_IGN);
    if (!g_shell_parse_argv(g_getenv("STANDIN_FILTER"), NULL, &argv, NULL) ||
        !g_spawn_async_with_pipes(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, NULL, &in, &out, NULL, NULL))
      return FALSE;
    self->frames = fdopen(in, "w");
    self->answers = fdopen(out, "r");
  }
  GstMapInfo map;
  gst_buffer_map(buffer, &map, GST_MAP_READ);
  fprintf(self->frames, "%zu\n", map.size);
  fwrite(map.data, 1, map.size, self->frames);
  fflush(self->frames);
  gst_buffer_unmap(buffer, &map);
  return fgetc(self->answers) == '+';
}

static GstFlowReturn chain(GstPad *pad, GstObject *parent, GstBuffer *buffer) {
  Standin *self = (Standin *)parent;
  if (g_str_equal(G_OBJECT_TYPE_NAME(parent), "GstTensorFilter") && !infer(self, buffer)) {
    GST_ELEMENT_ERROR(self, STREAM, FAILED, ("the stand-in filter failed"), (NULL));
    gst_buffer_unref(buffer);
    return GST_FLOW_ERROR;
  }
  return gst_pad_push(self->src, buffer);
}

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
  /* The program reads the values as GStreamer's parser gave them, in the pipeline's order. */
  gchar *all = g_strdup_printf("%s%s=%s\n", g_getenv("STANDIN_SET") ?: "", spec->name, g_value_get_string(value));
  g_setenv("STANDIN_SET", all, TRUE);
  g_free(all);
}

static void class_init(gpointer klass, gpointer data) {
  G_OBJECT_CLASS(klass)->set_property = set_property;
  for (guint i = 0; i < G_N_ELEMENTS(PROPERTIES); i++)
    g_object_class_install_property(klass, i + 1, g_param_spec_string(PROPERTIES[i], NULL, NULL, NULL, G_PARAM_WRITABLE));
  gst_element_class_set_static_metadata(klass, "Stand-in", "Filter", "For tests", "npufleet");
  gst_element_class_add_pad_template(klass, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_CAPS_ANY));
  gst_element_class_add_pad_template(klass, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_CAPS_ANY));
}

static void init(GTypeInstance *instance, gpointer klass) {
  Standin *self = (Standin *)instance;
  GstPad *sink = gst_pad_new("sink", GST_PAD_SINK);
  self->src = gst_pad_new("src", GST_PAD_SRC);
  gst_pad_set_chain_function(sink, chain);
  GST_PAD_SET_PROXY_CAPS(sink);
  GST_PAD_SET_PROXY_CAPS(self->src);
  gst_element_add_pad(&self->element, sink);
  gst_element_add_pad(&self->element, self->src);
}

static gboolean add(GstPlugin *plugin, const char *name, const char *type) {
  return gst_element_register(plugin, name, GST_RANK_NONE,
      g_type_register_static_simple(GST_TYPE_ELEMENT, type, sizeof(GstElementClass), class_init, sizeof(Standin), init, 0));
}

static gboolean plugin_init(GstPlugin *plugin) {
  return add(plugin, "tensor_converter", "GstTensorConverter") &&
         add(plugin, "tensor_transform", "GstTensorTransform") && add(plugin, "tensor_filter", "GstTensorFilter");
}

#define PACKAGE "npufleet"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, standin, "Stand-ins for NNStreamer", plugin_init, "1",
                  GST_LICENSE_UNKNOWN, PACKAGE, "npufleet")
